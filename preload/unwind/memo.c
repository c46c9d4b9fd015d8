#include "preload/unwind/memo.h"

#include "preload/os/memory.h"

enum {
    FIRST_SIZE = 16 << 10,
    GROWTH = 4,
    LARGEST_SIZE = 1 << 20, /* A larger memo would not stay in a core's cache, and would then be no
                               faster than a walk. */
    BUDGET = 6 << 20,       /* For all threads together, beyond their first sizes. */
    BYTES_PER_CHAIN = LARGEST_SIZE >> MEMO_CHAIN_BITS,
    FIRST_THRESHOLD = 2,
};

static _Atomic size_t budget_spent;
static struct memo_entry end_of_chain;

static void lay_out(struct memo *memo, char *start, size_t size)
{
    size_t chains = size / BYTES_PER_CHAIN;
    memo->table = (struct memo_entry **)start;
    memo->mask = (uint32_t)chains - 1;
    for (size_t i = 0; i < chains; i++)
        memo->table[i] = &end_of_chain;
    memo->start = start;
    memo->free = (char *)(memo->table + chains);
    memo->end = start + size;
}

void memo_clear(struct memo *memo)
{
    static struct memo_entry *no_entries = &end_of_chain;
    if (!memo->start) {
        memo->table = &no_entries;
    } else if (memo->free > memo->start + (memo->end - memo->start) / BYTES_PER_CHAIN * 8) {
        lay_out(memo, memo->start, (size_t)(memo->end - memo->start));
    }
    memo->threshold = memo->threshold ? memo->threshold : FIRST_THRESHOLD;
}

void memo_set_root(struct memo *memo, uint32_t root)
{
    uintptr_t index = 0;
    while (root && index < memo->root_count && memo->roots[index] != root)
        index++;
    if (index == MEMO_ROOTS) {
        memo_clear(memo);
        index = memo->root_count = 0;
    }
    if (root && index == memo->root_count)
        memo->roots[memo->root_count++] = root;
    memo->salt = root ? (index + 1) << MEMO_SALT_SHIFT : 0;
}

static bool may_spend(size_t size)
{
    if (size <= LARGEST_SIZE && atomic_fetch_add(&budget_spent, size) + size <= BUDGET)
        return true;
    budget_spent -= size <= LARGEST_SIZE ? size : 0;
    return false;
}

/* A memo that cannot grow starts afresh, and is then choosier. A program with very many stacks so
 * ends up remembering only its commonest. */
COLD static void make_room(struct memo *memo)
{
    size_t size = (size_t)(memo->end - memo->start), wanted = size ? size * GROWTH : FIRST_SIZE;
    char *start = !size || may_spend(wanted) ? memory_take(wanted) : NULL;
    if (start) {
        memory_discard(memo->start, size);
        lay_out(memo, start, wanted);
    } else {
        memo->threshold += memo->threshold < 1 << 30 ? memo->threshold : 0;
        memo_clear(memo);
    }
}

/* Returns the end of the words, or NULL if one lies too far from the frame. */
static struct memo_word *copy_checks(struct memo_word *out, hook_frame frame, struct checks checks)
{
    if (checks.needs_frame_pointer)
        *out++ = (struct memo_word){0, frame[0]};
    for (unsigned place = MEMO_END + 1; place < HOOK_FRAME_WORDS; place++)
        *out++ = (struct memo_word){(uint16_t)place, frame[place]};
    for (const struct check *check = checks.items + checks.count; check-- > checks.items;) {
        uintptr_t place = (uintptr_t)(check->place - frame);
        if (place <= MEMO_END || place > UINT16_MAX)
            return NULL;
        *out++ = (struct memo_word){(uint16_t)place, check->value};
    }
    return out;
}

/* Follows memo_recall to where it missed, and strikes out the words that it compares on its way. */
static void strike_compared(const struct memo *memo, hook_frame frame, struct memo_entry *fresh,
                            const struct memo_word *end)
{
    struct memo_word *own = fresh->words;
    for (const struct memo_entry *entry; (entry = memo_find(memo, fresh->origin, fresh->value));) {
        for (const struct memo_word *word = entry->words;; word++) {
            while (own < end && own->place < word->place)
                own++;
            if (own < end && own->place == word->place)
                own++->place = MEMO_END;
            fresh->origin = (uintptr_t)word;
            fresh->value = frame[word->place];
            if (fresh->value != word->value)
                break;
        }
    }
}

void memo_remember(struct memo *memo, hook_frame frame, enum callee callee, struct checks checks,
                   void *pointer, uint32_t number)
{
    size_t most = sizeof(struct memo_entry) +
                  (checks.count + HOOK_FRAME_WORDS - 1) * sizeof(struct memo_word) +
                  sizeof(struct memo_answer) + alignof(struct memo_entry);
    if (checks.is_known && (size_t)(memo->end - memo->free) < most)
        make_room(memo);
    if (!checks.is_known || (size_t)(memo->end - memo->free) < most)
        return;
    struct memo_entry *fresh = (struct memo_entry *)memo->free;
    *fresh = (struct memo_entry){.origin = memo_origin(memo, frame, callee), .value = frame[1]};
    struct memo_word *end = copy_checks(fresh->words, frame, checks), *kept = fresh->words;
    if (!end)
        return;
    strike_compared(memo, frame, fresh, end);
    for (const struct memo_word *word = fresh->words; word < end; word++)
        if (word->place != MEMO_END)
            *kept++ = *word;
    struct memo_answer *answer = (struct memo_answer *)kept;
    *answer = (struct memo_answer){MEMO_END, pointer, number};
    memo->free += ((char *)(answer + 1) - memo->free + 7) / 8 * 8;
    struct memo_entry **chain = memo_chain(memo, fresh->origin, fresh->value);
    fresh->next = *chain;
    keep_order(); /* A handler may jump out at any instant. */
    *chain = fresh;
}
