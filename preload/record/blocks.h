/* The block table: a live block's row and size, found from its address with no lock and no search.
 * A slot stands for 32 bytes of the address space, and belongs to whoever holds the block there.
 * glibc's blocks start at least that far apart; other allocators get four planes, 8 bytes apart. */
#pragma once

#include "preload/base/recorder.h"

enum {
    SLOT_SHIFT = 5,
    LEAF_SHIFT = 14,
    BRANCH_SHIFT = 29,
    ADDRESS_BITS = 48,
    LEAF_SLOTS = 1 << (LEAF_SHIFT - SLOT_SHIFT),
    BRANCH_LEAVES = 1 << (BRANCH_SHIFT - LEAF_SHIFT),
    BRANCHES = 1 << (ADDRESS_BITS - BRANCH_SHIFT),
};

/* A size that a slot cannot hold is in the next two, which so large a block covers anyway. */
#define SLOT_HUGE UINT32_MAX

/* In `row`: the block is the loader's record of a library, so its release means an unload. */
#define SLOT_WATCHED (UINT32_C(1) << 31)

struct slot {
    uint32_t row, size; /* Row 0: no block. */
};

struct block {
    uint32_t row;
    uint64_t size;
};

typedef _Atomic(struct slot *) leaf_pointer;

extern INTERNAL _Atomic(leaf_pointer *) block_branches[BRANCHES];
extern INTERNAL uintptr_t block_plane_mask;

HOT size_t leaf_index(uintptr_t address)
{
    return (address >> LEAF_SHIFT) % BRANCH_LEAVES +
           (address >> 3 & block_plane_mask) * BRANCH_LEAVES;
}

/* NULL where no block has ever been. */
HOT struct slot *slot_find(uintptr_t address)
{
    leaf_pointer *branch = atomic_load_explicit(
        &block_branches[(address >> BRANCH_SHIFT) % BRANCHES], memory_order_acquire);
    if (unlikely(!branch))
        return NULL;
    struct slot *leaf = atomic_load_explicit(&branch[leaf_index(address)], memory_order_acquire);
    return likely(leaf) ? leaf + (address >> SLOT_SHIFT) % LEAF_SLOTS : NULL;
}

/* NULL when memory has run out. */
struct slot *slot_make(uintptr_t address);

void blocks_set_huge_size(uintptr_t address, uint64_t size);
uint64_t blocks_huge_size(uintptr_t address);

HOT void slot_fill(struct slot *slot, uintptr_t address, struct block block)
{
    if (unlikely(block.size >= SLOT_HUGE)) {
        blocks_set_huge_size(address, block.size);
        block.size = SLOT_HUGE;
    }
    *slot = (struct slot){block.row, (uint32_t)block.size};
}

HOT struct block slot_empty(struct slot *slot, uintptr_t address)
{
    struct block block = {slot->row, slot->size};
    if (unlikely(block.size == SLOT_HUGE))
        block.size = blocks_huge_size(address);
    slot->row = 0;
    return block;
}

void blocks_visit(void (*visit)(struct block block));
