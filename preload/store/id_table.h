/* Finds nodes or rows by their ids, which run on through the chunks of all threads. */
#pragma once

#include "preload/store/store.h"
#include "process_layout.h"

enum { MAX_GROUPS = 1 << 21, MAX_ITEM_ID = 1 << 28 };

struct item_kind {
    enum rec_chunk_kind chunk;
    uint32_t size, group;
};

HOT uintptr_t directory_base(const struct directory *directory, uint32_t group)
{
    return likely(group < NEAR_GROUPS) ? directory->near[group] : directory->far[group];
}

/* Moves the stream to a new chunk with room for `count` items, and gives those their ids. */
bool directory_extend(struct directory *directory, struct stream *stream, struct item_kind kind,
                      uint32_t count);

/* The id of the stream's next item. */
static inline uint32_t stream_next_id(const struct stream *stream, uint32_t item_size)
{
    return stream->chunk->first_id + (stream->used - (uint32_t)sizeof *stream->chunk) / item_size;
}

/* A hash table of the ids of nodes or rows, four bytes each. The items hold their own keys, so the
 * caller compares those. Any thread may search and add, with no lock. What is added while the table
 * grows may be lost, which only leads to a second item for the same key. */

/* A place holds an id, below four more bits of its hash; or 0. */
struct id_array {
    uint32_t mask;
    _Atomic uint32_t count;
    alignas(64) _Atomic uint32_t places[];
};

/* A zeroed one is empty. */
struct id_table {
    _Atomic(struct id_array *) array;
};

HOT uint32_t id_hash(uint32_t first, uint32_t second)
{
    return (uint32_t)(((uint64_t)first << 32 | second) * 0x9E3779B97F4A7C15U >> 32);
}

struct id_search {
    const struct id_array *array;
    uint32_t at, tag;
};

/* The high bits of a product are its best, so those pick the place. */
HOT struct id_search id_search_in(const struct id_array *array, uint32_t hash)
{
    uint32_t at = array ? (uint32_t)(hash * ((uint64_t)array->mask + 1) >> 32) : 0;
    return (struct id_search){array, at, hash * MAX_ITEM_ID};
}

HOT struct id_search id_search(const struct id_table *table, uint32_t hash)
{
    return id_search_in(atomic_load_explicit(&table->array, memory_order_acquire), hash);
}

/* The next id that may have the key, or 0. */
HOT uint32_t id_search_next(struct id_search *search)
{
    for (uint32_t found; search->array;) {
        found = atomic_load_explicit(&search->array->places[search->at++ & search->array->mask],
                                     memory_order_acquire);
        if (!found)
            break;
        if ((found ^ search->tag) < MAX_ITEM_ID)
            return found ^ search->tag;
    }
    return 0;
}

/* `hash_of` gives an item's hash from its key. */
void id_table_add(struct id_table *table, uint32_t id, uint32_t (*hash_of)(uint32_t id));

/* Only for a table that no other thread is using. */
void id_table_clear(struct id_table *table);
