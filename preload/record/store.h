/* The recording as the target holds it: a head, and windows onto its chunks, with no descriptor.
 * It starts in private memory, and becomes a file only if the process turns out to matter. */
#pragma once

#include "preload/base/recorder.h"

enum { WINDOW_SHIFT = 20, WINDOW_SIZE = 1 << WINDOW_SHIFT, MAX_WINDOWS = 1 << 14 };
enum { STORE_NAME_SIZE = 64 };

extern INTERNAL char *store_windows[MAX_WINDOWS];

HOT void *store_at(uint64_t offset)
{
    return store_windows[offset >> WINDOW_SHIFT] + (offset & (WINDOW_SIZE - 1));
}

/* A run of chunks of one kind, with one writer. A zeroed one has no room. */
struct stream {
    struct rec_chunk *chunk;
    uint64_t offset; /* Of the chunk. */
    uint32_t used, size;
};

/* Moves to a new chunk. False, with recording stopped, if there is no room for one. */
bool stream_extend(struct stream *stream, enum rec_chunk_kind kind, uint32_t wanted);

/* Returns room for `size` bytes, which readers see only after stream_commit; or NULL. */
static inline void *stream_reserve(struct stream *stream, enum rec_chunk_kind kind, uint32_t size)
{
    if (unlikely(stream->size - stream->used < size) && !stream_extend(stream, kind, size))
        return NULL;
    return (char *)stream->chunk + stream->used;
}

/* Returns the offset of what was reserved. */
static inline uint64_t stream_commit(struct stream *stream, uint32_t size)
{
    stream->used += size;
    atomic_store_explicit(&stream->chunk->used, stream->used, memory_order_release);
    return stream->offset + stream->used - size;
}

/* Appends a record: `fixed`, which opens with a rec_record, and then `text` unless that is NULL.
 * Returns its id, or 0. */
uint32_t store_add_record(const void *fixed, size_t fixed_size, const char *text);

static inline void *store_record(uint32_t id)
{
    return store_at((uint64_t)id * 8);
}

/* Starts a recording in private memory. `texts` lists runs of strings, and ends with NULL. */
bool store_start(char *const *const *texts, uint32_t variable_count);

/* In a child: starts a new recording whose offsets go on from the parent's. */
bool store_restart(int pid, uint64_t start_ns);

/* Moves the recording into a file, along with the ancestors' stacks. No other thread may be
 * recording. Returns 0 or an errno. */
int store_file(void);

/* The file's path; empty before store_file. */
const char *store_path(void);
void store_unlink(void);

/* The name of a process's recording. `attempt` is 0 unless that name was taken. */
void store_name(char name[STORE_NAME_SIZE], int64_t pid, int attempt);

/* The header of this process or its nearest ancestor that has a file; or NULL. */
struct rec_header *store_nearest_filed(void);
