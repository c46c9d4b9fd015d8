/* Finds nodes or rows by their ids, which run on through the chunks of every writer. */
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
