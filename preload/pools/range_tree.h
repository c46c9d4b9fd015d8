/* Ranges of addresses that do not overlap, in a search tree. It is a treap, balanced by a hash of
 * the address. The caller sees to locking. */
#pragma once

#include "process_layout.h"
#include "recording.h"

/* A pool's piece, a block that has pieces, or a pool, whose address is then its name. */
struct pool_range {
    struct pool_piece piece;
    /* Set once it is whole, and cleared before it is taken apart; see pools.c's repair. */
    enum { RANGE_IS_UNUSED, RANGE_IS_POOL, RANGE_IS_MEMORY } use;
    struct pool_range *sides[2];
    struct pool_range *inside,
        *around; /* The tree of its pieces; and what it is a piece of, or NULL. */
    struct pool_range *pool, *previous, *next; /* A pool's `next` is the first of its pieces. */
    struct rec_pool *record; /* A pool's own; else that of the first pool to carve from this. */
};

/* Zeroed; NULL when memory has run out. */
struct pool_range *pool_range_new(void);
void pool_range_free(struct pool_range *range);

/* Takes every range out of its trees and lists, and frees those that are unused. Then visits the
 * rest. */
void pool_ranges_unlink_all(void (*visit)(struct pool_range *range));

/* The last that starts no later than the address, or NULL. */
struct pool_range *range_tree_up_to(struct pool_range *tree, uintptr_t address);
void range_tree_add(struct pool_range **tree, struct pool_range *range);
void range_tree_remove(struct pool_range **tree, const struct pool_range *range);

void range_tree_describe(struct process_layout *layout);
void range_tree_forget_all(void);
