/* A depth-first walk keeps one running sum of the sites that it has passed. A key's total is what
 * that sum gained between entering and leaving the key's outermost frames. */
#include "analyzer/model/tally.h"

/* A key that the present stack has, and the stack that ends in its outermost frame. */
struct open_key {
    uint32_t key, stack;
};

enum key_state { KEY_UNMET, KEY_OPEN, KEY_CLOSED };

struct tally {
    const struct profile *profile;
    const struct frame_keys *frame_keys;
    /* The tree of the sites that were added. Sites and stacks share one numbering, so that both can
     * be a stack's children: site S is number stacks.count + S. 0 ends a list, since the empty
     * stack is nobody's child. */
    uint32_t *first_child; /* By stack. */
    uint32_t
        *next_sibling; /* By number, and plus one, so that 0 means that it is not in the tree. */
    int64_t *values;   /* By site. */

    struct figures running;
    struct figures *totals; /* By key. */
    uint8_t *states;        /* By key. */
    struct open_key *open;  /* Outermost first. */
    uint32_t *met;
    size_t open_count, met_count;
};

struct tally *tally_new(const struct profile *profile, const struct frame_keys *frame_keys,
                        size_t key_count)
{
    struct tally *tally = xmalloc(sizeof *tally);
    *tally = (struct tally){
        .profile = profile,
        .frame_keys = frame_keys,
        .first_child = xcalloc(profile->stacks.count, sizeof(uint32_t)),
        .next_sibling = xcalloc(profile->stacks.count + profile->sites.count, sizeof(uint32_t)),
        .values = xcalloc(profile->sites.count, sizeof(int64_t)),
        .totals = xcalloc(key_count, sizeof(struct figures)),
        .states = xcalloc(key_count, sizeof(uint8_t)),
        .open = xcalloc(key_count, sizeof(struct open_key)),
        .met = xcalloc(key_count, sizeof(uint32_t)),
    };
    return tally;
}

void tally_free(struct tally *tally)
{
    free(tally->first_child);
    free(tally->next_sibling);
    free(tally->values);
    free(tally->totals);
    free(tally->states);
    free(tally->open);
    free(tally->met);
    free(tally);
}

static void link_child(struct tally *tally, uint32_t stack, size_t child)
{
    tally->next_sibling[child] = tally->first_child[stack] + 1;
    tally->first_child[stack] = (uint32_t)child;
}

void tally_add(struct tally *tally, uint32_t site, int64_t value)
{
    const struct profile *profile = tally->profile;
    size_t child = profile->stacks.count + site;
    tally->values[site] += value;
    for (uint32_t stack = profile->sites.items[site].stack; child && !tally->next_sibling[child];
         child = stack, stack = profile->stacks.items[stack].caller)
        link_child(tally, stack, child);
}

static inline void add_running(struct figures *restrict total,
                               const struct figures *restrict running, int64_t sign)
{
#pragma GCC unroll 16
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        total->measures[measure] += sign * running->measures[measure];
    total->value += sign * running->value;
}

static inline void enter_stack(struct tally *tally, uint32_t stack)
{
    const struct frame_keys *keys = tally->frame_keys;
    uint32_t index = keys->by_stack ? stack : tally->profile->stacks.items[stack].frame;
    for (uint32_t i = keys->first[index], end = keys->first[index + 1]; i < end; i++) {
        uint32_t key = keys->keys[i];
        if (tally->states[key] == KEY_OPEN)
            continue;
        if (tally->states[key] == KEY_UNMET)
            tally->met[tally->met_count++] = key;
        tally->states[key] = KEY_OPEN;
        tally->open[tally->open_count++] = (struct open_key){key, stack};
        add_running(&tally->totals[key], &tally->running, -1);
    }
}

static inline void leave_stack(struct tally *tally, uint32_t stack)
{
    while (tally->open_count > 0 && tally->open[tally->open_count - 1].stack == stack) {
        uint32_t key = tally->open[--tally->open_count].key;
        tally->states[key] = KEY_CLOSED;
        add_running(&tally->totals[key], &tally->running, 1);
    }
}

/* Returns the child's next sibling. */
static uint32_t unlink_child(struct tally *tally, uint32_t child)
{
    uint32_t next = tally->next_sibling[child] - 1;
    tally->next_sibling[child] = 0;
    return next;
}

/* Adds the tree to the totals, and leaves it empty. */
static void walk(struct tally *tally)
{
    const struct profile *profile = tally->profile;
    uint32_t stack = 0;
    for (uint32_t child = tally->first_child[0]; child || stack;) {
        if (!child) {
            leave_stack(tally, stack);
            tally->first_child[stack] = 0;
            child = unlink_child(tally, stack);
            stack = profile->stacks.items[stack].caller;
        } else if (child < profile->stacks.count) {
            stack = child;
            enter_stack(tally, stack);
            child = tally->first_child[stack];
        } else {
            size_t site = child - profile->stacks.count;
            figures_add_site(&tally->running, &profile->sites.items[site], tally->values[site]);
            tally->values[site] = 0;
            child = unlink_child(tally, child);
        }
    }
    tally->first_child[0] = 0;
    tally->running = (struct figures){0};
}

void tally_drain(struct tally *tally, void (*take)(void *context, uint32_t key, int64_t value),
                 void *context)
{
    walk(tally);
    for (size_t i = 0; i < tally->met_count; i++) {
        uint32_t key = tally->met[i];
        take(context, key, tally->totals[key].value);
        tally->totals[key] = (struct figures){0};
        tally->states[key] = KEY_UNMET;
    }
    tally->met_count = 0;
}

struct figures *tally_stacks(const struct profile *profile, const struct frame_keys *frame_keys,
                             size_t key_count, const int64_t *values, const bool *included)
{
    struct tally *tally = tally_new(profile, frame_keys, key_count);
    for (uint32_t site = (uint32_t)profile->sites.count; site-- > 0;)
        if (!included || included[site])
            tally_add(tally, site, values[site]);
    walk(tally);
    struct figures *totals = tally->totals;
    tally->totals = NULL;
    tally_free(tally);
    return totals;
}
