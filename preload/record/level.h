/* The level: live bytes and their high-water mark, which numbers the peaks.
 *
 * One thread keeps it with plain stores. Several use compare-and-swap, and each may hold back up to
 * its slack. With S the sum of all slack, the mark is within S of the true peak, and the heap that
 * is saved when the mark rises is within S of the mark, so the peak falls short by at most 2 S.
 *
 * An allocation reaches its row before the level, and a release after it. So whatever the order in
 * which threads run or die, the rows hold at least the bytes that raised the mark. */
#pragma once

#include <sys/single_threaded.h>

#include "preload/record/writer.h"

void level_publish(struct writer *self, int64_t bytes);

HOT void level_add(struct writer *self, int64_t bytes)
{
    if (__libc_single_threaded) {
        struct rec_header *header = recorder.header;
        int64_t total = header->level.total += bytes;
        if (total > header->level.high) {
            header->level.high = total;
            atomic_store_explicit(&header->high, total, memory_order_release);
        }
        return;
    }
    self->calls++;
    bytes += atomic_load_explicit(&self->unpublished, memory_order_relaxed);
    if (likely((uint64_t)(bytes + self->slack) <= (uint64_t)self->slack * 2))
        atomic_store_explicit(&self->unpublished, bytes, memory_order_relaxed);
    else
        level_publish(self, bytes);
}

HOT int64_t level_high(void)
{
    return atomic_load_explicit(&recorder.header->high, memory_order_relaxed);
}

/* In a child that has no file yet, these two leave out what it inherited. */
int64_t level_current_bytes(void);
int64_t level_peak_bytes(void);

/* For a writer that passes to a new thread. */
void level_reset_slack(struct writer *writer);

void level_after_fork(void);
