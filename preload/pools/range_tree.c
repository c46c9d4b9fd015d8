#include "preload/pools/range_tree.h"

#include "preload/os/memory.h"

static struct parcel *newest, *unused;

struct parcel *parcel_new(void)
{
    enum { BATCH = 256 };
    struct parcel *batch = unused ? NULL : memory_take(BATCH * sizeof *batch);
    for (size_t i = BATCH; batch && i-- > 0;) {
        batch[i].piece.older = newest ? &newest->piece : NULL;
        parcel_free(newest = &batch[i]);
    }
    struct parcel *parcel = unused;
    if (parcel) {
        unused = parcel->next;
        parcel->next = NULL;
    }
    return parcel;
}

void parcel_free(struct parcel *parcel)
{
    *parcel = (struct parcel){.piece.older = parcel->piece.older, .next = unused};
    unused = parcel;
}

struct parcel *range_tree_up_to(struct parcel *tree, uintptr_t address)
{
    struct parcel *found = NULL;
    for (; tree; tree = tree->sides[tree->piece.start <= address])
        if (tree->piece.start <= address)
            found = tree;
    return found;
}

static uint64_t rank(const struct parcel *parcel)
{
    uint64_t hash = parcel->piece.start * 0x9E3779B97F4A7C15U;
    return (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U;
}

void range_tree_add(struct parcel **tree, struct parcel *parcel)
{
    while (*tree && rank(*tree) > rank(parcel))
        tree = &(*tree)->sides[(*tree)->piece.start < parcel->piece.start];
    struct parcel *rest = *tree, **ends[2] = {&parcel->sides[0], &parcel->sides[1]};
    for (*tree = parcel; rest;) {
        bool side = rest->piece.start > parcel->piece.start;
        *ends[side] = rest;
        ends[side] = &rest->sides[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = NULL;
}

void range_tree_remove(struct parcel **tree, const struct parcel *parcel)
{
    while (*tree != parcel)
        tree = &(*tree)->sides[(*tree)->piece.start < parcel->piece.start];
    struct parcel *halves[2] = {parcel->sides[0], parcel->sides[1]};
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
