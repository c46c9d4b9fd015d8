#include "preload/count/blocks.h"

#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/plan.h"

#include <limits.h>

static const struct radix_shape large_shape = {SLOT_SIZE_BITS, sizeof(struct large_entry), 1};
static const struct radix_shape close_shape = {GRANULE_BITS, sizeof(struct wide_entry), MAX_PLANES};

struct radix block_slots;
static struct radix wide_entries, large_entries, close_entries;
static unsigned planes;
static _Atomic uint64_t largest_bytes; /* Of any block so far. */

/* If not, the hash table holds only the counted sizes of blocks that are partly ignored. */
static bool is_all_hashed;

enum { FEWEST_CHAIN_BITS = 14, MOST_CHAIN_BITS = 22, USUAL_HEAP_BITS = 33, CLAIMED = 1 };

/* Entries never leave their chain, so it can be searched with no lock. A free one has address 0. */
struct hashed_entry {
    _Atomic uintptr_t address;
    struct block block;
    struct hashed_entry *next;
};

unsigned char block_filter[BLOCK_FILTER_SIZE];

static _Atomic(struct hashed_entry *) *chains;
static unsigned chain_bits, spacing_bits;

/* Entries are expected to lie about `spacing` bytes apart. */
static bool start_hashing(uint64_t spacing)
{
    spacing_bits = 63 - (unsigned)__builtin_clzll(spacing);
    int bits = USUAL_HEAP_BITS - (int)spacing_bits;
    chain_bits = bits < FEWEST_CHAIN_BITS ? FEWEST_CHAIN_BITS
                 : bits > MOST_CHAIN_BITS ? MOST_CHAIN_BITS
                                          : (unsigned)bits;
    chains = memory_map_sparse(sizeof *chains << chain_bits, 0);
    return chains != NULL;
}

/* A place that has overflowed stays full. */
static void change_filter(uintptr_t address, int change)
{
    _Atomic unsigned char *place = (_Atomic unsigned char *)block_filter_place(address);
    for (unsigned char seen = *place; seen != UCHAR_MAX;)
        if (atomic_compare_exchange_weak(place, &seen, (unsigned char)(seen + change)))
            break;
}

/* Neighbours share a chain, so only as much of the table is touched as the heap needs.
 */
static _Atomic(struct hashed_entry *) *chain_of(uintptr_t address)
{
    return &chains[(address >> spacing_bits) % ((size_t)1 << chain_bits)];
}

static struct hashed_entry *claim(_Atomic(struct hashed_entry *) *chain)
{
    for (struct hashed_entry *entry = *chain; entry; entry = entry->next) {
        uintptr_t none = 0;
        if (!entry->address && atomic_compare_exchange_strong(&entry->address, &none, CLAIMED))
            return entry;
    }
    struct hashed_entry *fresh = memory_take(sizeof *fresh);
    if (fresh) {
        fresh->address = CLAIMED;
        fresh->next = *chain;
        while (!atomic_compare_exchange_weak(chain, &fresh->next, fresh))
            continue;
    }
    return fresh;
}

NOT_INLINED static bool put_hashed(uintptr_t address, struct block block)
{
    struct hashed_entry *entry = claim(chain_of(address));
    if (!entry)
        return false;
    entry->block = block;
    change_filter(address, 1);
    entry->address = address;
    return true;
}

NOT_INLINED static struct block take_hashed(uintptr_t address)
{
    if (!blocks_may_hold(address))
        return (struct block){0};
    for (struct hashed_entry *entry = *chain_of(address); entry; entry = entry->next) {
        if (entry->address == address) {
            struct block block = entry->block;
            entry->address = 0;
            change_filter(address, -1);
            return block;
        }
    }
    return (struct block){0};
}

void blocks_flag_range(struct address_range range)
{
    for (uintptr_t at = range.start; at < range.end + (1 << BLOCK_FILTER_SHIFT);
         at += 1 << BLOCK_FILTER_SHIFT)
        change_filter(at, 1);
}

void blocks_flag_all(void)
{
    for (size_t i = 0; i < BLOCK_FILTER_SIZE; i++)
        atomic_store_explicit((_Atomic unsigned char *)&block_filter[i], UCHAR_MAX,
                              memory_order_relaxed);
}

static struct radix_shape wide_shape(void)
{
    return (struct radix_shape){slot_shape(1).granule_bits, sizeof(struct wide_entry), planes};
}

struct wide_entry *blocks_find_wide(uintptr_t address)
{
    return radix_find(&wide_entries, wide_shape(), address);
}

bool blocks_start(unsigned plane_count)
{
    const struct run_options *options = &plan->options;
    planes = plane_count;
    *block_filter_place(0) = UCHAR_MAX;
    is_all_hashed = options->sample_bytes > 0;
    if ((is_all_hashed || options->ignore_fns.count > 0) &&
        !start_hashing(is_all_hashed ? (uint64_t)options->sample_bytes : LARGE_BLOCK_BYTES))
        return false;
    return radix_start(&block_slots, slot_shape(planes)) &&
           radix_start(&wide_entries, wide_shape()) && radix_start(&large_entries, large_shape);
}

void blocks_describe(struct process_layout *layout)
{
    layout->slots = (uintptr_t)&block_slots.newest_branch;
    layout->wide_entries = (uintptr_t)&wide_entries.newest_branch;
    layout->large_entries = (uintptr_t)&large_entries.newest_branch;
    layout->close_entries = (uintptr_t)&close_entries.newest_branch;
    layout->planes = planes;
}

HOT uint32_t flagged_row(struct block block)
{
    return block.row | block.is_watched * ROW_IS_WATCHED |
           block.has_ignored_bytes * ROW_HAS_IGNORED_BYTES;
}

HOT struct block from_entry(uint32_t row, uint64_t size)
{
    if (likely(row < ROW_FLAGS))
        return (struct block){row, .size = size};
    return (struct block){row % ROW_FLAGS, row & ROW_IS_WATCHED, row & ROW_HAS_IGNORED_BYTES,
                          .size = size};
}

static struct block from_wide(struct wide_entry wide)
{
    return from_entry(wide.row, wide.size);
}

static struct block from_large(struct large_entry large)
{
    return from_entry(large.row, (uint64_t)large.size_high << 32 | large.size_low);
}

void blocks_expect_close(uintptr_t address)
{
    if (planes != 1 || is_all_hashed)
        return;
    if (!close_entries.top) {
        lock_take();
        if (!close_entries.top)
            radix_start(&close_entries, close_shape);
        lock_release();
    }
    if (close_entries.top && !radix_find(&close_entries, close_shape, address))
        radix_make(&close_entries, close_shape, address, NULL);
}

/* NULL where no such block has been expected. */
HOT struct wide_entry *find_close(uintptr_t address)
{
    return unlikely(close_entries.top != NULL) ? radix_find(&close_entries, close_shape, address)
                                               : NULL;
}

HOT struct block take_elsewhere(uintptr_t address, bool may_be_wide)
{
    struct block block = {0};
    struct wide_entry *wide = may_be_wide ? radix_find(&wide_entries, wide_shape(), address) : NULL;
    if (!wide || !wide->row)
        wide = find_close(address);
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
    if (unlikely(is_all_hashed))
        return take_hashed(address);
    uint32_t *slot = slot_find(address, planes), found = slot ? *slot : 0;
    if (found)
        *slot = 0;
    return found >= LARGE_BLOCK_BYTES ? block_in_slot(found) : take_elsewhere(address, found != 0);
}

uint64_t blocks_take_counted_size(uintptr_t address, struct block taken)
{
    return taken.row ? take_hashed(address).size : 0;
}

NOT_INLINED static struct block take_counted_part(uintptr_t address)
{
    struct block block = blocks_take(address);
    if (block.has_ignored_bytes)
        block.size = blocks_take_counted_size(address, block);
    return block;
}

struct block blocks_take_stale(uintptr_t address, uint64_t size)
{
    if (is_all_hashed)
        return take_hashed(address);
    const uint32_t *slot = slot_find(address, planes);
    struct block block = unlikely((slot && *slot) || find_close(address))
                             ? take_counted_part(address)
                             : (struct block){0};
    if (block.row || (slot && size < LARGE_BLOCK_BYTES))
        return block;
    const struct large_entry *large = radix_find(&large_entries, large_shape, address);
    bool is_in_the_way =
        large && large->row &&
        (size >= LARGE_BLOCK_BYTES || large->offset == address % LARGE_BLOCK_BYTES);
    return is_in_the_way ? take_counted_part((address & -LARGE_BLOCK_BYTES) + large->offset)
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
    *large = (struct large_entry){flagged_row(block), (uint16_t)(address % LARGE_BLOCK_BYTES),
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
    *wide = (struct wide_entry){flagged_row(block), (uint32_t)block.size};
    *slot = SLOT_ELSEWHERE;
    return true;
}

bool blocks_put(uintptr_t address, struct block block)
{
    if (is_all_hashed)
        return put_hashed(address, block);
    uint32_t *slot = slot_find(address, planes);
    if (block.size >= LARGE_BLOCK_BYTES)
        return put_large(address, block, slot);
    struct wide_entry *close = find_close(address);
    if (close) {
        *close = (struct wide_entry){flagged_row(block), (uint32_t)block.size};
        return true;
    }
    if (!slot && !(slot = radix_make(&block_slots, slot_shape(planes), address, mark_large_blocks)))
        return false;
    if (unlikely(block.row >= SLOT_ROWS || block.is_watched || block.has_ignored_bytes))
        return put_wide(address, block, slot);
    *slot = slot_for(block.row, block.size);
    return true;
}

void blocks_put_ignored(uintptr_t address, struct block counted, uint64_t whole_size)
{
    if (!counted.row || put_hashed(address, counted))
        blocks_put(address,
                   (struct block){counted.row, .has_ignored_bytes = true, .size = whole_size});
}

bool blocks_has(uintptr_t address)
{
    struct block block = blocks_take(address);
    return is_block(block) && blocks_put(address, block);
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
        if (is_block(block))
            return (struct found_block){at, planes == 1 ? (unsigned)step / 2 : 0, block};
    }
    return (struct found_block){0};
}

static struct found_block close_block_before(uintptr_t address, uintptr_t floor)
{
    const uintptr_t step = (1 << GRANULE_BITS) / MAX_PLANES;
    for (uintptr_t at = address & -step;
         close_entries.top && at >= floor && address - at < LARGE_BLOCK_BYTES; at -= step) {
        const struct wide_entry *close = find_close(at);
        if (close && is_block(from_wide(*close)))
            return (struct found_block){at, 0, from_wide(*close)};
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
        if (large && is_block(from_large(*large)) && page + large->offset <= address)
            return (struct found_block){page + large->offset, 0, from_large(*large)};
        page &= large ? page : -leaf_bytes;
    }
    return (struct found_block){0};
}

struct found_block blocks_find_around(uintptr_t address, uintptr_t floor)
{
    struct found_block found = small_block_before(address, floor);
    if (address - found.start >= found.block.size + found.slack)
        found = close_block_before(address, floor);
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
        if (block.row && !block.has_ignored_bytes)
            (*(block_visitor **)visit)(address, block);
    }
}

static void visit_close_entries(void *leaf, uintptr_t start, void *visit)
{
    for (size_t i = 0; i < LEAF_SLOTS; i++) {
        struct block block = from_wide(((const struct wide_entry *)leaf)[i]);
        if (block.row && !block.has_ignored_bytes)
            (*(block_visitor **)visit)(start + (i << GRANULE_BITS), block);
    }
}

static void visit_large_entries(void *leaf, uintptr_t start, void *visit)
{
    for (size_t i = 0; i < LEAF_SLOTS; i++) {
        struct large_entry large = ((const struct large_entry *)leaf)[i];
        if (large.row % ROW_FLAGS && !(large.row & ROW_HAS_IGNORED_BYTES))
            (*(block_visitor **)visit)(start + i * LARGE_BLOCK_BYTES + large.offset,
                                       from_large(large));
    }
}

void blocks_visit(block_visitor *visit)
{
    radix_visit(&block_slots, slot_shape(planes), visit_slots, &visit);
    radix_visit(&close_entries, close_shape, visit_close_entries, &visit);
    radix_visit(&large_entries, large_shape, visit_large_entries, &visit);
    for (size_t i = 0; chains && i < (size_t)1 << chain_bits; i++)
        for (const struct hashed_entry *entry = chains[i]; entry; entry = entry->next)
            if (entry->address > CLAIMED && entry->block.row)
                visit(entry->address, entry->block);
}
