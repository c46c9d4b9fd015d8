#include "preload/store/directory.h"

#include "preload/system/lock.h"
#include "preload/system/memory.h"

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
