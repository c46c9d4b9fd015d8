/* Ranges of addresses that do not overlap, in search trees. The caller sees to locking. */
#pragma once

#include "preload/os/treap.h"
#include "process_layout.h"
#include "recording.h"

/* A pool's piece, a block that has pieces, or a pool, whose address is then its name. */
struct pool_range {
    struct pool_piece piece;
    /* Set once it is whole, and cleared before it is taken apart; see pools.c's repair. */
    enum { RANGE_IS_UNUSED, RANGE_IS_POOL, RANGE_IS_MEMORY } use;
    struct treap_node node;
    struct treap_node *inside;                 /* The tree of its pieces. */
    struct pool_range *around;                 /* What it is a piece of, or NULL. */
    struct pool_range *pool, *previous, *next; /* A pool's `next` is the first of its pieces. */
    struct rec_pool *record; /* A pool's own; else that of the first pool to carve from this. */
};

/* Zeroed; NULL when memory has run out. */
struct pool_range *pool_range_new(void);
void pool_range_free(struct pool_range *range);

/* Takes every range out of its trees and lists, and frees those that are unused. Then visits the
 * rest. */
void pool_ranges_unlink_all(void (*visit)(struct pool_range *range));

/* NULL gives NULL. */
struct pool_range *pool_range_of(struct treap_node *node);

/* The last that starts no later than the address, or NULL. */
struct pool_range *range_tree_up_to(struct treap_node *tree, uintptr_t address);
void range_tree_add(struct treap_node **tree, struct pool_range *range);
void range_tree_remove(struct treap_node **tree, const struct pool_range *range);

void range_tree_describe(struct process_layout *layout);
void range_tree_forget_all(void);
