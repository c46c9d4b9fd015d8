/* The stacks that a thread meets often, each remembered as the words of the stack that its walk
 * depended on. If those all hold the same values again, it is the same stack, and no walk is
 * needed.
 *
 * The hook's frame, function and return address pick a first entry. Its words are compared
 * innermost first, so nothing is read that a walk would not read. At one that differs, the value
 * found there picks another entry, which holds only the words that are still to be compared. */
#pragma once

#include "callees.h"
#include "preload/os/basics.h"

/* `place` counts words from the hook's frame. */
struct memo_word {
    uint16_t place;
    uintptr_t value;
} __attribute__((packed));

/* An entry ends with a word at the place of the return address, which never holds its value. */
enum { MEMO_END = 1 };

struct memo_answer {
    uint16_t place;
    void *pointer;
    uint32_t number;
} __attribute__((packed));

struct memo_entry {
    uintptr_t origin, value; /* A frame and its return address, or a word and what was there. */
    struct memo_entry *next;
    struct memo_word words[];
};

enum { MEMO_ROOTS = 64, MEMO_CHAIN_BITS = 14, MEMO_CALLEE_SHIFT = 47, MEMO_SALT_SHIFT = 56 };

struct memo {
    struct memo_entry **table;
    uint32_t mask;
    uint32_t threshold; /* How often a stack must have been met to get an entry. */
    uintptr_t salt;     /* Tells the same words under another root apart. */

    char *start, *free, *end;
    uint32_t root_count, roots[MEMO_ROOTS];
};

/* A word that a walk depended on. */
struct check {
    const uintptr_t *place;
    uintptr_t value;
};

/* The words of one walk, outermost first. The hook's saved frame pointer may count too. */
struct checks {
    const struct check *items;
    uint32_t count;
    bool needs_frame_pointer, is_known;
};

HOT struct memo_entry **memo_chain(const struct memo *memo, uintptr_t origin, uintptr_t value)
{
    uint32_t hash = (uint32_t)(origin + value) * 0x61C88647U >> (32 - MEMO_CHAIN_BITS);
    return &memo->table[hash & memo->mask];
}

/* Every chain ends with an entry that matches nothing, so the first comparison needs no test. */
HOT const struct memo_entry *memo_find(const struct memo *memo, uintptr_t origin, uintptr_t value)
{
    const struct memo_entry *entry = *memo_chain(memo, origin, value);
    while (unlikely(entry->origin != origin || entry->value != value))
        if (!(entry = entry->next))
            return NULL;
    if (!entry)
        __builtin_unreachable();
    return entry;
}

/* The empty statement keeps each way out apart, so that the way on need not move a pointer. */
#define MEMO_COMPARE(index)                                                                        \
    if (unlikely(frame[word[index].place] != word[index].value)) {                                 \
        __asm__ volatile("" : "+r"(word) : : "memory");                                            \
        return word + (index);                                                                     \
    }

HOT const struct memo_word *memo_first_difference(const struct memo_word *word, hook_frame frame)
{
    for (;; word += 16) {
        /* clang-format off */
        MEMO_COMPARE(0) MEMO_COMPARE(1) MEMO_COMPARE(2) MEMO_COMPARE(3)
        MEMO_COMPARE(4) MEMO_COMPARE(5) MEMO_COMPARE(6) MEMO_COMPARE(7)
        MEMO_COMPARE(8) MEMO_COMPARE(9) MEMO_COMPARE(10) MEMO_COMPARE(11)
        MEMO_COMPARE(12) MEMO_COMPARE(13) MEMO_COMPARE(14) MEMO_COMPARE(15)
        /* clang-format on */
    }
}

_Static_assert(CALLEE_COUNT < 1 << (MEMO_SALT_SHIFT - MEMO_CALLEE_SHIFT), "it lies below the salt");

/* One call may lead to several functions, through a pointer or a wrapper's jump. Those that have
 * quick paths are told apart in the frame's low bits, which the one addition takes along for free.
 */
HOT uintptr_t memo_origin(const struct memo *memo, hook_frame frame, enum callee callee)
{
    uintptr_t mark = callee <= CALLEE_realloc           ? callee
                     : callee == CALLEE__Znwm           ? CALLEE_realloc + 1
                     : callee == CALLEE__Znam           ? CALLEE_realloc + 2
                     : callee == CALLEE_REALLOC_OF_NULL ? CALLEE_realloc + 3
                                                        : (uintptr_t)callee << MEMO_CALLEE_SHIFT;
    return (uintptr_t)frame + memo->salt + mark;
}

_Static_assert(CALLEE_realloc + 3 < sizeof(uintptr_t),
               "a frame's address has only those bits free");

/* NULL if the stack has no entry. */
HOT const struct memo_answer *memo_recall(const struct memo *memo, hook_frame frame,
                                          enum callee callee)
{
    uintptr_t origin = memo_origin(memo, frame, callee), value = frame[1];
    for (;;) {
        const struct memo_entry *entry = memo_find(memo, origin, value);
        if (unlikely(!entry))
            return NULL;
        const struct memo_word *word = memo_first_difference(entry->words, frame);
        if (likely(word->place == MEMO_END))
            return (const struct memo_answer *)word;
        origin = (uintptr_t)word;
        value = frame[word->place];
    }
}

/* Also makes a zeroed memo ready. */
void memo_clear(struct memo *memo);

/* From now on, stacks hang under this node. */
void memo_set_root(struct memo *memo, uint32_t root);

/* Gives an entry to the stack that memo_recall has just missed, room permitting. */
void memo_remember(struct memo *memo, hook_frame frame, enum callee callee, struct checks checks,
                   void *pointer, uint32_t number);
