#include "preload/store/id_table.h"

#include <string.h>
#include <sys/single_threaded.h>

#include "preload/os/lock.h"
#include "preload/os/memory.h"

static bool number_chunk(struct directory *directory, struct rec_chunk *chunk,
                         struct item_kind kind)
{
    uint32_t items = (chunk->size - (uint32_t)sizeof *chunk) / kind.size;
    uint32_t first = directory->last_group + 1, end = first + (items + kind.group - 1) / kind.group;
    if (end > MAX_GROUPS || end > MAX_ITEM_ID / kind.group) {
        owner_stop(REC_NO_MEMORY);
        return false;
    }
    if (end > NEAR_GROUPS && !directory->far &&
        !(directory->far = memory_map_sparse(MAX_GROUPS * sizeof *directory->far, 0)))
        return false;
    chunk->first_id = first * kind.group;
    for (uint32_t group = first; group < end; group++)
        (group < NEAR_GROUPS ? directory->near : directory->far)[group] =
            (uintptr_t)(chunk + 1) - (uintptr_t)chunk->first_id * kind.size;
    directory->last_group = end - 1;
    return true;
}

bool directory_extend(struct directory *directory, struct stream *stream, struct item_kind kind,
                      uint32_t count)
{
    struct stream extended = *stream;
    lock_take();
    bool is_done = stream_extend(&extended, kind.chunk, count * kind.size) &&
                   number_chunk(directory, extended.chunk, kind);
    if (is_done)
        *stream = extended;
    lock_release();
    return is_done;
}

enum { FIRST_SIZE = 64, BATCH = 16 };

static void put(struct id_array *array, uint32_t id, uint32_t hash, bool is_alone)
{
    for (struct id_search search = id_search_in(array, hash);; search.at++) {
        _Atomic uint32_t *place = &array->places[search.at & array->mask];
        uint32_t empty = 0;
        if (atomic_load_explicit(place, memory_order_relaxed))
            continue;
        if (is_alone)
            atomic_store_explicit(place, search.tag | id, memory_order_release);
        if (is_alone || atomic_compare_exchange_strong(place, &empty, search.tag | id))
            return;
    }
}

/* The keys lie anywhere, so they are fetched in batches, whose loads overlap. */
static uint32_t copy_all(const struct id_array *old, struct id_array *grown,
                         uint32_t (*hash_of)(uint32_t id))
{
    uint32_t total = 0;
    for (size_t at = 0; at <= old->mask;) {
        uint32_t ids[BATCH], hashes[BATCH], count = 0;
        while (count < BATCH && at <= old->mask) {
            ids[count] =
                atomic_load_explicit(&old->places[at++], memory_order_acquire) % MAX_ITEM_ID;
            count += ids[count] != 0;
        }
        for (uint32_t i = 0; i < count; i++)
            hashes[i] = hash_of(ids[i]);
        for (uint32_t i = 0; i < count; i++)
            put(grown, ids[i], hashes[i], true);
        total += count;
    }
    return total;
}

COLD static struct id_array *grow(struct id_table *table, struct id_array *old,
                                  uint32_t (*hash_of)(uint32_t id))
{
    size_t size = old ? 2 * ((size_t)old->mask + 1) : FIRST_SIZE;
    lock_take();
    struct id_array *array = table->array;
    if (array == old && (array = memory_take(sizeof *array + size * sizeof *array->places))) {
        array->mask = (uint32_t)size - 1;
        array->count = old ? copy_all(old, array, hash_of) : 0;
        table->array = array;
        if (old)
            memory_discard((void *)old->places, size / 2 * sizeof *old->places);
    }
    lock_release();
    return array;
}

void id_table_add(struct id_table *table, uint32_t id, uint32_t (*hash_of)(uint32_t id))
{
    struct id_array *array = atomic_load_explicit(&table->array, memory_order_acquire);
    /* Room is claimed first, so that however many threads add at once, a place stays empty. */
    while (!array || array->count++ >= array->mask / 8 * 5)
        if (!(array = grow(table, array, hash_of)))
            return;
    put(array, id, hash_of(id), __libc_single_threaded);
}

void id_table_clear(struct id_table *table)
{
    struct id_array *array = table->array;
    if (array && array->count > 0) {
        memset((void *)array->places, 0, ((size_t)array->mask + 1) * sizeof *array->places);
        array->count = 0;
    }
}
