/* The block table: a live block's row and size, found from its address. An entry belongs to whoever
 * holds the block there, so none needs a lock.
 *
 * Most blocks take one slot of 4 bytes, which stands for 32 bytes of the address space: glibc's
 * blocks start at least that far apart, and other allocators get planes. A large block has an entry
 * for its page instead, so the table does not spread over the space that such blocks wander in.
 * The few that fit neither have a wide entry.
 *
 * Samples lie too far apart for slots, so under --sample all entries are in a hash table, behind a
 * filter by which `free` passes over the other blocks. */
#pragma once

#include "preload/count/radix.h"

struct block {
    uint32_t row; /* 0 for no block, or for one that is wholly ignored. */
    bool
        is_watched; /* Features hear of its release: it holds a pool, or is a library's link map. */
    bool has_ignored_bytes; /* --ignore-fn leaves out all of it, or what a resize added. */
    bool rounds_up; /* Of a sample: the number of blocks that it stands for is rarely whole. */
    uint64_t size;
};

HOT bool is_block(struct block block)
{
    return block.row || block.has_ignored_bytes;
}

extern INTERNAL struct radix block_slots;

HOT struct radix_shape slot_shape(unsigned planes)
{
    return (struct radix_shape){GRANULE_BITS, sizeof(uint32_t), planes};
}

/* NULL where no small block has been. `planes` is what blocks_start was given. */
HOT uint32_t *slot_find(uintptr_t address, unsigned planes)
{
    return radix_find(&block_slots, slot_shape(planes), address);
}

HOT struct block block_in_slot(uint32_t slot)
{
    return (struct block){.row = slot >> SLOT_SIZE_BITS, .size = slot % LARGE_BLOCK_BYTES};
}

HOT uint32_t slot_for(uint32_t row, uint64_t size)
{
    return row << SLOT_SIZE_BITS | (uint32_t)size;
}

/* Where a small block's row and size go if its slot says to look elsewhere; or NULL. */
struct wide_entry *blocks_find_wide(uintptr_t address);

enum { BLOCK_FILTER_SHIFT = 8, BLOCK_FILTER_SIZE = 1 << 18 };

/* How many entries of the hash table have addresses that map to each place. */
extern INTERNAL unsigned char block_filter[BLOCK_FILTER_SIZE];

HOT unsigned char *block_filter_place(uintptr_t address)
{
    return &block_filter[(address >> BLOCK_FILTER_SHIFT) % BLOCK_FILTER_SIZE];
}

/* Under --sample, false if the table surely has nothing at the address; never for NULL.
 * The byte is 0 only while nobody holds a block that counts in it, so a plain read will do. */
HOT bool blocks_may_hold(uintptr_t address)
{
    return *block_filter_place(address);
}

/* Makes that true for good throughout the range. */
void blocks_flag_range(struct address_range range);
void blocks_flag_all(void);

bool blocks_start(unsigned planes);

void blocks_describe(struct process_layout *layout);

/* Takes a block out of the table. This must come before the allocator gets the block back, and may
 * give its address to another thread. */
struct block blocks_take(uintptr_t address);

/* Takes out a block that is in the way of a new one: it was freed unseen. There may be two. */
struct block blocks_take_stale(uintptr_t address, uint64_t size);

/* False when memory has run out. */
bool blocks_put(uintptr_t address, struct block block);

/* Enters a block of `whole_size` bytes, of which only `counted` counts; its row may be 0. */
void blocks_put_ignored(uintptr_t address, struct block counted, uint64_t whole_size);

/* blocks_take gives such a block's whole size. This must follow, and gives the size that counts.
 * blocks_take_stale and blocks_visit give that at once. */
uint64_t blocks_take_counted_size(uintptr_t address, struct block taken);

/* A small block of a second allocator, which came after the table was laid out for glibc, is about
 * to be put here. Such blocks may lie closer together than slots do. */
void blocks_expect_close(uintptr_t address);

/* True if a block starts here. Only whoever holds that memory may ask. */
bool blocks_has(uintptr_t address);

/* Marks the address, whether or not its block is known. */
bool blocks_watch(uintptr_t address);

struct found_block {
    uintptr_t start;
    unsigned slack; /* It may truly start this much later. */
    struct block block;
};

/* The block that holds the address, if that starts at `floor` or later. It stays in the table. */
struct found_block blocks_find_around(uintptr_t address, uintptr_t floor);

/* With one plane, a small block starts at the address given or 16 bytes after it. */
typedef void block_visitor(uintptr_t address, struct block block);
void blocks_visit(block_visitor *visit);
