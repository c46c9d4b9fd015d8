/* The recording as the target holds it: a head, and windows onto its chunks, with no descriptor.
 * It starts in private memory, and becomes a file only if the process turns out to matter. */
#pragma once

#include "preload/store/owner.h"

enum { WINDOW_SHIFT = 20, WINDOW_SIZE = 1 << WINDOW_SHIFT, MAX_WINDOWS = 1 << 14 };

void *store_at(uint64_t offset);

/* A run of chunks of one kind, that one thread at a time appends to. A zeroed one has no room. */
struct stream {
    struct rec_chunk *chunk;
    uint64_t offset; /* Of the chunk. */
    uint32_t used, size;
};

/* Moves to a new chunk. False if there is no room for one, which stops the recording. */
bool stream_extend(struct stream *stream, enum rec_chunk_kind kind, uint32_t wanted);

static inline bool stream_has_room(const struct stream *stream, uint32_t size)
{
    return likely(stream->size - stream->used >= size);
}

/* Where the next item goes. Readers see it only after stream_commit. */
static inline void *stream_end(const struct stream *stream)
{
    return (char *)stream->chunk + stream->used;
}

static inline void stream_commit(struct stream *stream, uint32_t size)
{
    stream->used += size;
    atomic_store_explicit(&stream->chunk->used, stream->used, memory_order_release);
}

/* Appends a record of `size` bytes, which opens with `fixed`, and has `text` after that unless it
 * is NULL. `fixed` opens with a rec_record. Returns its id, or 0. */
uint32_t store_add_record(const void *fixed, size_t size, const char *text);

static inline void *store_record(uint32_t id)
{
    return store_at((uint64_t)id * 8);
}

/* Starts a recording in private memory. `texts` lists runs of strings, and ends with NULL. */
bool store_start(char *const *const *texts, uint32_t variable_count);

/* In a child: starts a new recording whose offsets go on from the parent's. */
bool store_restart(int pid, uint64_t start_ns);

/* In a child that will return into the middle of a hook: puts private copies in the place of all
 * that the hook may go on to write, which until now the parent shares. */
void store_part_from_parent(void);
