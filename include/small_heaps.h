/* The heaps of a run's processes that are too small to have a recording on file. Each shows its own
 * in a slot of one table, which lies in the first process's recording, just before the chunks.
 * The file is sparse, so a page of the table must be backed before it is touched. */
#pragma once

#include "recording.h"

enum {
    SMALL_HEAPS_SIZE = 128 << 10,
    SMALL_HEAP_SLOTS = 2047,
    /* A process takes a slot once it has held this much, and updates it after as many bytes. */
    SMALL_HEAP_STEP_BYTES = 32 << 10,
};

/* By the process that set `pid`. It empties the slot when it gets a file; the monitor does so once
 * the process has gone. With no monitor, the process does as it ends. */
struct small_heap {
    alignas(64) _Atomic int32_t pid;
    int32_t parent_pid;
    _Atomic uint64_t start_ns;         /* Its header's. 0 until the rest is filled in. */
    _Atomic uint64_t end_ns;           /* When it called exit or exec, on that clock; or 0. */
    _Atomic int64_t bytes, peak_bytes; /* Without what it inherited. */
    _Atomic uint64_t time_bytes;
    _Atomic uint64_t shown_ns;       /* Since when it has held `bytes`; written before them. */
    _Atomic int64_t held_back_bytes; /* What its threads may not have added to them. */
};

struct small_heaps {
    _Atomic uint32_t used; /* No later slot has ever been taken. */
    _Atomic uint32_t has_overflowed;
    /* With no monitor: the highest sum of the slots' peaks, at any time that one was emptied. */
    _Atomic int64_t most_bytes;
    _Atomic int64_t
        certain_bytes; /* Likewise: the highest total that they are known to have held. */
    struct small_heap slots[SMALL_HEAP_SLOTS];
};

static_assert(sizeof(struct small_heaps) == SMALL_HEAPS_SIZE, "the table is mapped on its own");

/* The table's place in the file, or 0 if this recording has none. */
static inline uint64_t small_heaps_offset(uint64_t handover_offset, uint64_t chunks_offset)
{
    return handover_offset ? chunks_offset - SMALL_HEAPS_SIZE : 0;
}

/* The most that the processes with slots can have held at one time. */
static inline int64_t small_heaps_most_bytes(const struct small_heaps *table)
{
    int64_t bytes = 0;
    for (uint32_t i = 0; i < table->used && i < SMALL_HEAP_SLOTS; i++)
        bytes += table->slots[i].start_ns
                     ? (uint32_t)table->slots[i].peak_bytes + INT64_C(1) * SMALL_HEAP_STEP_BYTES
                     : 0;
    return bytes > table->most_bytes ? bytes : table->most_bytes;
}

static inline void small_heap_release(struct small_heap *slot)
{
    slot->start_ns = 0;
    slot->pid = 0;
}
