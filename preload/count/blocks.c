#include "preload/count/blocks.h"

static const struct radix_shape large_shape = {SLOT_SIZE_BITS, sizeof(struct large_entry), 1};

struct radix block_slots;
static struct radix wide_entries, large_entries;
static unsigned planes;
static _Atomic uint64_t largest_bytes; /* Of any block so far. */

static struct radix_shape wide_shape(void)
{
    return (struct radix_shape){slot_shape(1).granule_bits, sizeof(struct wide_entry), planes};
}

bool blocks_start(unsigned plane_count)
{
    planes = plane_count;
    return radix_start(&block_slots, slot_shape(planes)) &&
           radix_start(&wide_entries, wide_shape()) && radix_start(&large_entries, large_shape);
}

void blocks_describe(struct process_layout *layout)
{
    layout->slots = (uintptr_t)&block_slots.newest_branch;
    layout->wide_entries = (uintptr_t)&wide_entries.newest_branch;
    layout->large_entries = (uintptr_t)&large_entries.newest_branch;
    layout->planes = planes;
}

static struct block from_wide(struct wide_entry wide)
{
    return (struct block){wide.row & ~ROW_IS_WATCHED, wide.row >= ROW_IS_WATCHED,
                          .size = wide.size};
}

static struct block from_large(struct large_entry large)
{
    return (struct block){large.row & ~ROW_IS_WATCHED, large.row >= ROW_IS_WATCHED,
                          .size = (uint64_t)large.size_high << 32 | large.size_low};
}

static struct block take_elsewhere(uintptr_t address, bool may_be_wide)
{
    struct block block = {0};
    struct wide_entry *wide = may_be_wide ? radix_find(&wide_entries, wide_shape(), address) : NULL;
    if (wide && wide->row) {
        block = from_wide(*wide);
        wide->row = 0;
        return block;
    }
    struct large_entry *large = radix_find(&large_entries, large_shape, address);
    if (large && large->row && large->offset == address % LARGE_BLOCK_BYTES) {
        block = from_large(*large);
        large->row = 0;
    }
    return block;
}

struct block blocks_take(uintptr_t address)
{
    uint32_t *slot = slot_find(address, planes), found = slot ? *slot : 0;
    if (found)
        *slot = 0;
    return found >= LARGE_BLOCK_BYTES ? block_in_slot(found) : take_elsewhere(address, found != 0);
}

struct block blocks_take_stale(uintptr_t address, uint64_t size)
{
    const uint32_t *slot = slot_find(address, planes);
    struct block block = !slot || *slot ? blocks_take(address) : (struct block){0};
    const struct large_entry *large = !block.row && size >= LARGE_BLOCK_BYTES
                                          ? radix_find(&large_entries, large_shape, address)
                                          : NULL;
    return large && large->row ? blocks_take((address & -LARGE_BLOCK_BYTES) + large->offset)
                               : block;
}

/* A small block that comes to lie where a large one was freed unseen must find its slot taken. */
static void mark_large_blocks(void *leaf, uintptr_t start, void *unused)
{
    (void)unused;
    const unsigned granule_bits = slot_shape(1).granule_bits;
    for (uintptr_t page = 0; page < (uintptr_t)LEAF_SLOTS << granule_bits;
         page += LARGE_BLOCK_BYTES) {
        const struct large_entry *large = radix_find(&large_entries, large_shape, start + page);
        if (large && __atomic_load_n(&large->row, __ATOMIC_RELAXED) &&
            ((large->offset ^ start) >> 3) % planes == 0)
            ((uint32_t *)leaf)[(page + large->offset) >> granule_bits] = SLOT_ELSEWHERE;
    }
}

static bool put_large(uintptr_t address, struct block block, uint32_t *slot)
{
    struct large_entry *large = radix_find(&large_entries, large_shape, address);
    if (!large && !(large = radix_make(&large_entries, large_shape, address, NULL)))
        return false;
    for (uint64_t seen = largest_bytes;
         seen < block.size && !atomic_compare_exchange_weak(&largest_bytes, &seen, block.size);)
        continue;
    *large = (struct large_entry){block.row | (block.is_watched ? ROW_IS_WATCHED : 0),
                                  (uint16_t)(address % LARGE_BLOCK_BYTES),
                                  (uint16_t)(block.size >> 32), (uint32_t)block.size};
    if (slot)
        *slot = SLOT_ELSEWHERE;
    return true;
}

static bool put_wide(uintptr_t address, struct block block, uint32_t *slot)
{
    struct wide_entry *wide = radix_make(&wide_entries, wide_shape(), address, NULL);
    if (!wide)
        return false;
    *wide = (struct wide_entry){block.row | (block.is_watched ? ROW_IS_WATCHED : 0),
                                (uint32_t)block.size};
    *slot = SLOT_ELSEWHERE;
    return true;
}

bool blocks_put(uintptr_t address, struct block block)
{
    uint32_t *slot = slot_find(address, planes);
    if (block.size >= LARGE_BLOCK_BYTES)
        return put_large(address, block, slot);
    if (!slot && !(slot = radix_make(&block_slots, slot_shape(planes), address, mark_large_blocks)))
        return false;
    if (unlikely(block.row >= SLOT_ROWS || block.is_watched))
        return put_wide(address, block, slot);
    *slot = block.row << SLOT_SIZE_BITS | (uint32_t)block.size;
    return true;
}

bool blocks_watch(uintptr_t address)
{
    struct block block = blocks_take(address);
    block.is_watched = true;
    return blocks_put(address, block);
}

static struct found_block small_block_before(uintptr_t address, uintptr_t floor)
{
    uintptr_t step = ((uintptr_t)1 << GRANULE_BITS) / planes;
    for (uintptr_t at = address & -step; at >= floor && address - at < LARGE_BLOCK_BYTES + step;
         at -= step) {
        const uint32_t *slot = slot_find(at, planes);
        const struct wide_entry *wide =
            slot && *slot == SLOT_ELSEWHERE ? radix_find(&wide_entries, wide_shape(), at) : NULL;
        struct block block = wide ? from_wide(*wide) : block_in_slot(slot ? *slot : 0);
        if (block.row)
            return (struct found_block){at, planes == 1 ? (unsigned)step / 2 : 0, block};
    }
    return (struct found_block){0};
}

static struct found_block large_block_before(uintptr_t address, uintptr_t floor)
{
    const uintptr_t leaf_bytes = (uintptr_t)LEAF_SLOTS * LARGE_BLOCK_BYTES;
    for (uintptr_t page = address & -LARGE_BLOCK_BYTES;
         page + LARGE_BLOCK_BYTES > floor && address - page < largest_bytes + LARGE_BLOCK_BYTES;
         page -= LARGE_BLOCK_BYTES) {
        const struct large_entry *large = radix_find(&large_entries, large_shape, page);
        if (large && from_large(*large).row && page + large->offset <= address)
            return (struct found_block){page + large->offset, 0, from_large(*large)};
        page &= large ? page : -leaf_bytes;
    }
    return (struct found_block){0};
}

struct found_block blocks_find_around(uintptr_t address, uintptr_t floor)
{
    struct found_block found = small_block_before(address, floor);
    if (address - found.start >= found.block.size + found.slack)
        found = large_block_before(address, floor);
    return found.start >= floor && address - found.start < found.block.size + found.slack
               ? found
               : (struct found_block){0};
}

static void visit_slots(void *leaf, uintptr_t start, void *visit)
{
    for (size_t i = 0; i < LEAF_SLOTS; i++) {
        uint32_t slot = ((const uint32_t *)leaf)[i];
        uintptr_t address = start + (i << slot_shape(1).granule_bits);
        const struct wide_entry *wide =
            slot == SLOT_ELSEWHERE ? radix_find(&wide_entries, wide_shape(), address) : NULL;
        struct block block = wide ? from_wide(*wide) : block_in_slot(slot);
        if (block.row)
            (*(block_visitor **)visit)(address, block);
    }
}

static void visit_large_entries(void *leaf, uintptr_t start, void *visit)
{
    for (size_t i = 0; i < LEAF_SLOTS; i++) {
        struct large_entry large = ((const struct large_entry *)leaf)[i];
        if (large.row)
            (*(block_visitor **)visit)(start + i * LARGE_BLOCK_BYTES + large.offset,
                                       from_large(large));
    }
}

void blocks_visit(block_visitor *visit)
{
    radix_visit(&block_slots, slot_shape(planes), visit_slots, &visit);
    radix_visit(&large_entries, large_shape, visit_large_entries, &visit);
}
