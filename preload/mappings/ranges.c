#include "preload/mappings/ranges.h"

#include "preload/count/rows.h"
#include "preload/os/lock.h"
#include "preload/store/id_table.h"
#include "preload/store/owner.h"
#include "preload/store/store.h"

/* Under the lock, but any thread may search `blocks`. */
static struct {
    struct stream stream;
    uint32_t first_unused;
    /* A block's item stays with its stretch of addresses, for the next block that starts there. */
    struct id_table blocks;
    struct id_table changes; /* Those of one epoch, by origin. */
    uint32_t changes_epoch;
} ranges;

/* Returns the id of zeroed room, or 0. */
static uint32_t new_item(uint32_t size)
{
    struct stream *stream = &ranges.stream;
    if (!stream_has_room(stream, size) && !stream_extend(stream, REC_CHUNK_MAPPINGS, size))
        return 0;
    uint64_t id = (stream->offset + stream->used) / 8;
    if (id >= MAX_ITEM_ID)
        return 0;
    stream_commit(stream, size);
    return (uint32_t)id;
}

static struct rec_range *range_at(uint32_t id)
{
    return store_record(id);
}

static uint32_t new_range(void)
{
    struct rec_mappings *mappings = &owner_header()->mappings;
    uint32_t id = new_item(sizeof(struct rec_range));
    if (id) {
        range_at(id)->older = mappings->newest_range;
        mappings->range_count++;
        mappings->newest_range = id;
    }
    return id;
}

static void fill(struct rec_range *item, uintptr_t start, uint64_t size, union rec_origin origin)
{
    atomic_store_explicit(&item->start, start, memory_order_relaxed);
    atomic_store_explicit(&item->origin, origin.bits, memory_order_relaxed);
    atomic_store_explicit(&item->size, size, memory_order_release);
}

uint32_t ranges_add(struct address_range range, union rec_origin origin)
{
    uint32_t id = ranges.first_unused;
    if (id)
        ranges.first_unused = range_at(id)->next_unused;
    else if (!(id = new_range()))
        return 0;
    fill(range_at(id), range.start, range.end - range.start, origin);
    return id;
}

void ranges_remove(uint32_t id)
{
    if (!id)
        return;
    range_at(id)->size = 0;
    range_at(id)->next_unused = ranges.first_unused;
    ranges.first_unused = id;
}

static uint32_t hash_of_origin(union rec_origin origin)
{
    return id_hash((uint32_t)(origin.bits >> 32), origin.node);
}

static uint32_t hash_of_change(uint32_t id)
{
    return hash_of_origin(((const struct rec_mapped_change *)store_record(id))->origin);
}

void ranges_log_change(union rec_origin origin, int64_t bytes, uint32_t epoch)
{
    if (epoch != ranges.changes_epoch)
        id_table_clear(&ranges.changes);
    ranges.changes_epoch = epoch;
    struct id_search search = id_search(&ranges.changes, hash_of_origin(origin));
    uint32_t id;
    while ((id = id_search_next(&search))) {
        struct rec_mapped_change *change = store_record(id);
        if (change->origin.bits == origin.bits) {
            change->bytes += bytes;
            return;
        }
    }
    if (!(id = new_item(sizeof(struct rec_mapped_change))))
        return;
    struct rec_mappings *mappings = &owner_header()->mappings;
    *(struct rec_mapped_change *)store_record(id) =
        (struct rec_mapped_change){mappings->newest_change, epoch, origin, bytes};
    mappings->newest_change = id;
    id_table_add(&ranges.changes, id, hash_of_change);
}

static uint32_t hash_of_address(uintptr_t address)
{
    return id_hash(0, (uint32_t)(address >> REC_RANGED_BLOCK_SHIFT));
}

static uint32_t hash_of_block(uint32_t id)
{
    return hash_of_address(range_at(id)->start);
}

static struct rec_range *find_block(uintptr_t address)
{
    struct id_search search = id_search(&ranges.blocks, hash_of_address(address));
    for (uint32_t id; (id = id_search_next(&search));)
        if ((range_at(id)->start ^ address) < REC_RANGED_BLOCK_BYTES)
            return range_at(id);
    return NULL;
}

/* A search fails for a moment while the table grows, which it does under the lock. */
static struct rec_range *find_block_surely(uintptr_t address, bool creates)
{
    struct rec_range *item = find_block(address);
    if (item)
        return item;
    lock_take();
    item = find_block(address);
    uint32_t id = !item && creates ? new_range() : 0;
    if (id) {
        (item = range_at(id))->start = address;
        id_table_add(&ranges.blocks, id, hash_of_block);
    }
    lock_release();
    return item;
}

uint32_t ranges_thread(uint32_t thread)
{
    return thread_states_is_ancestor(thread) ? REC_THREAD_INHERITED
           : thread % 2                      ? REC_THREAD_OTHERS
                                             : thread;
}

void ranges_add_block(uintptr_t address, struct block block)
{
    const struct rec_row *row = row_at(block.row);
    struct rec_range *item = block.row ? find_block_surely(address, true) : NULL;
    if (item)
        fill(
            item, address, block.size,
            (union rec_origin){{row->node & ~REC_ROW_IS_SHARED,
                                ranges_thread(rec_stamp_thread(row_stamp(row))), REC_RANGE_BLOCK}});
}

void ranges_remove_block(uintptr_t address)
{
    struct rec_range *item = find_block_surely(address, false);
    if (item)
        atomic_store_explicit(&item->size, 0, memory_order_release);
}

void ranges_after_fork(void)
{
    ranges = (__typeof__(ranges)){0};
}
