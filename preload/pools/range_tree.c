#include "preload/pools/range_tree.h"

#include <string.h>

#include "preload/os/memory.h"

static struct pool_range *newest, *unused;

struct pool_range *pool_range_new(void)
{
    enum { BATCH = 256 };
    struct pool_range *batch = unused ? NULL : memory_take(BATCH * sizeof *batch);
    for (size_t i = BATCH; batch && i-- > 0;) {
        batch[i].piece.older = newest ? &newest->piece : NULL;
        keep_order();
        pool_range_free(newest = &batch[i]);
    }
    struct pool_range *range = unused;
    if (range) {
        unused = range->next;
        range->next = NULL;
    }
    return range;
}

void pool_range_free(struct pool_range *range)
{
    /* The list of all ranges must hold at every instant, so its link is not written again. */
    memset((char *)range + offsetof(struct pool_range, piece.start), 0,
           sizeof *range - offsetof(struct pool_range, piece.start));
    range->next = unused;
    unused = range;
}

void pool_ranges_unlink_all(void (*visit)(struct pool_range *range))
{
    unused = NULL;
    for (struct pool_range *range = newest; range;
         range = (struct pool_range *)range->piece.older) {
        range->sides[0] = range->sides[1] = range->inside = range->previous = range->next = NULL;
        if (range->use == RANGE_IS_UNUSED)
            pool_range_free(range);
    }
    for (struct pool_range *range = newest; range; range = (struct pool_range *)range->piece.older)
        if (range->use != RANGE_IS_UNUSED)
            visit(range);
}

struct pool_range *range_tree_up_to(struct pool_range *tree, uintptr_t address)
{
    struct pool_range *found = NULL;
    for (; tree; tree = tree->sides[tree->piece.start <= address])
        if (tree->piece.start <= address)
            found = tree;
    return found;
}

static uint64_t rank(const struct pool_range *range)
{
    uint64_t hash = range->piece.start * 0x9E3779B97F4A7C15U;
    return (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U;
}

void range_tree_add(struct pool_range **tree, struct pool_range *range)
{
    while (*tree && rank(*tree) > rank(range))
        tree = &(*tree)->sides[(*tree)->piece.start < range->piece.start];
    struct pool_range *rest = *tree, **ends[2] = {&range->sides[0], &range->sides[1]};
    for (*tree = range; rest;) {
        bool side = rest->piece.start > range->piece.start;
        *ends[side] = rest;
        ends[side] = &rest->sides[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = NULL;
}

void range_tree_remove(struct pool_range **tree, const struct pool_range *range)
{
    while (*tree != range)
        tree = &(*tree)->sides[(*tree)->piece.start < range->piece.start];
    struct pool_range *halves[2] = {range->sides[0], range->sides[1]};
    while (halves[0] && halves[1]) {
        bool side = rank(halves[1]) > rank(halves[0]);
        *tree = halves[side];
        tree = &halves[side]->sides[!side];
        halves[side] = *tree;
    }
    *tree = halves[0] ? halves[0] : halves[1];
}

void range_tree_describe(struct process_layout *layout)
{
    layout->pieces = (uintptr_t)&newest;
}

void range_tree_forget_all(void)
{
    newest = unused = NULL;
}
