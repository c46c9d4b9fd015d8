/* Ranges of addresses that do not overlap, in a search tree. It is a treap, balanced by a hash of
 * the address. The caller sees to locking. */
#pragma once

#include "process_layout.h"
#include "recording.h"

/* A pool's piece, a block that has pieces, or a pool, whose address is then its name. */
struct parcel {
    struct pool_piece piece;
    struct parcel *sides[2];
    struct parcel *inside,
        *around; /* The tree of its pieces; and what it is a piece of, or NULL. */
    struct parcel *pool, *previous, *next; /* A pool's `next` is the first of its pieces. */
    struct rec_pool *record; /* A pool's own; else that of the first pool to carve from this. */
};

/* Zeroed; NULL when memory has run out. */
struct parcel *parcel_new(void);
void parcel_free(struct parcel *parcel);

/* The last that starts no later than the address, or NULL. */
struct parcel *range_tree_up_to(struct parcel *tree, uintptr_t address);
void range_tree_add(struct parcel **tree, struct parcel *parcel);
void range_tree_remove(struct parcel **tree, const struct parcel *parcel);

void range_tree_describe(struct process_layout *layout);
void range_tree_forget_all(void);
