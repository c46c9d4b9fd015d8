/* A depth-first walk keeps one running sum of the sites that it has passed. A key's total is what
 * that sum gained between entering and leaving the key's outermost frames. */
#include "analyzer/model/tally.h"

/* Sites and stacks share one numbering, so that both can be a stack's children: site S is number
 * stacks.count + S. 0 ends a list, since the empty stack is nobody's child. */
struct children {
    uint32_t *first; /* By stack. */
    uint32_t *next;  /* By number. */
};

/* A key that the present stack has, and the stack that ends in its outermost frame. */
struct open_key {
    uint32_t key, stack;
};

struct walk {
    const struct frame_keys *frame_keys;
    struct figures running;
    struct figures *totals;
    bool *is_open;         /* By key. */
    struct open_key *open; /* Outermost first. */
    size_t open_count;
};

static void adopt(struct children *children, uint32_t stack, size_t child)
{
    children->next[child] = children->first[stack];
    children->first[stack] = (uint32_t)child;
}

/* Leaves out stacks that lead to no included site. */
static struct children link_children(const struct profile *profile, const bool *included)
{
    size_t stack_count = profile->stacks.count;
    struct children children = {xcalloc(stack_count, sizeof(uint32_t)),
                                xcalloc(stack_count + profile->sites.count, sizeof(uint32_t))};
    for (size_t site = profile->sites.count; site-- > 0;)
        if (!included || included[site])
            adopt(&children, profile->sites.items[site].stack, stack_count + site);
    for (size_t stack = stack_count; stack-- > 1;)
        if (children.first[stack])
            adopt(&children, profile->stacks.items[stack].caller, stack);
    return children;
}

static inline void add_running(struct figures *restrict total,
                               const struct figures *restrict running, int64_t sign)
{
#pragma GCC unroll 16
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        total->measures[measure] += sign * running->measures[measure];
    total->value += sign * running->value;
}

static inline void enter_frame(struct walk *walk, uint32_t stack, uint32_t frame)
{
    const struct frame_keys *keys = walk->frame_keys;
    for (uint32_t i = keys->first[frame], end = keys->first[frame + 1]; i < end; i++) {
        uint32_t key = keys->keys[i];
        if (walk->is_open[key])
            continue;
        walk->is_open[key] = true;
        walk->open[walk->open_count++] = (struct open_key){key, stack};
        add_running(&walk->totals[key], &walk->running, -1);
    }
}

static inline void leave_frame(struct walk *walk, uint32_t stack)
{
    while (walk->open_count > 0 && walk->open[walk->open_count - 1].stack == stack) {
        uint32_t key = walk->open[--walk->open_count].key;
        walk->is_open[key] = false;
        add_running(&walk->totals[key], &walk->running, 1);
    }
}

struct figures *tally_stacks(const struct profile *profile, const struct frame_keys *frame_keys,
                             size_t key_count, const int64_t *values, const bool *included)
{
    const struct stack *stacks = profile->stacks.items;
    struct children children = link_children(profile, included);
    struct walk walk = {.frame_keys = frame_keys,
                        .totals = xcalloc(key_count, sizeof *walk.totals),
                        .is_open = xcalloc(key_count, sizeof *walk.is_open),
                        .open = xcalloc(key_count, sizeof *walk.open)};
    uint32_t stack = 0;
    for (uint32_t child = children.first[0]; child || stack;) {
        if (!child) {
            leave_frame(&walk, stack);
            child = children.next[stack];
            stack = stacks[stack].caller;
        } else if (child < profile->stacks.count) {
            stack = child;
            enter_frame(&walk, stack, stacks[stack].frame);
            child = children.first[stack];
        } else {
            size_t site = child - profile->stacks.count;
            figures_add_site(&walk.running, &profile->sites.items[site], values[site]);
            child = children.next[child];
        }
    }
    free(children.first);
    free(children.next);
    free(walk.is_open);
    free(walk.open);
    return walk.totals;
}
