/* How much of glibc's arenas, those of threads included, is resident but not in use. mallinfo2
 * would walk every free list with the arenas locked, so this asks the kernel. That takes time too,
 * and is done only when RSS is far above the heap, and the gap has moved. */
#pragma once

#include <stddef.h>

#include "recording.h"

/* Nothing in smaps tells a thread's heap from a run time's own reservation. So `heaps` has a bit
 * for each stretch of `arena_size`, modulo its length, in which a block of an arena has been seen.
 */
struct heap_bit {
    size_t word;
    uint64_t mask;
};

static inline struct heap_bit arena_heap_bit(uint64_t address, uint64_t arena_size)
{
    uint64_t index = address >> __builtin_ctzll(arena_size);
    return (struct heap_bit){index / 64 % REC_HEAP_WORDS, UINT64_C(1) << index % 64};
}

/* Brings header->latest.arenas_kept up to date with the other gauges, or makes it 0. */
void arena_gauge_read(struct rec_header *header, const char *status_path);
