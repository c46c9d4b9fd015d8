#include "preload/record/timeline.h"

#include "common/epochs.h"
#include "preload/hooks/allocator.h"
#include "preload/process/filing.h"
#include "preload/process/stack_usage.h"
#include "preload/record/ledger.h"

enum {
    LONGEST_STRIDE_BYTES = 32 << 10,
    SHORTEST_STRIDE_BYTES = 64,
    /* When a stride takes longer than this, calls are rare enough to read the clock more often. */
    SLOW_STRIDE_NS = 200000,
    GAUGE_GAP_NS = 2000000,
    /* Keeps threads from all writing one cache line at each look at the clock. */
    BUSY_AT_GRAIN_NS = 100000,
};

static _Atomic uint64_t next_gauges_ns;

void timeline_read_gauges(bool may_call_allocator)
{
    if (may_call_allocator)
        allocator_read_gauges(&recorder.header->latest);
    if (recorder.header->has_stacks)
        stack_usage_measure();
    if (!recorder.sandboxed)
        gauges_read(recorder.header, "/proc/self/status");
}

static void refresh_gauges(uint64_t now)
{
    struct rec_header *header = recorder.header;
    if (header->has_stacks)
        stack_usage_measure();
    uint64_t due = next_gauges_ns;
    uint64_t gap = GAUGE_GAP_NS + now / header->resolution;
    if (now < due || !recorder.filed ||
        !atomic_compare_exchange_strong(&next_gauges_ns, &due, now + gap))
        return;
    /* A mapping may be booked from inside the allocator, or under the lock. */
    if (!recorder.pages_as_heap)
        allocator_read_gauges(&header->latest);
    if (!recorder.sandboxed && !filing_has_keeper())
        gauges_read(header, "/proc/self/status");
}

static void close_epoch(uint64_t now, uint64_t quiet_since_ns, uint32_t label)
{
    if (recorder.paused && !label)
        return;
    refresh_gauges(now);
    epoch_close(recorder.header, now, quiet_since_ns, label);
}

void timeline_snapshot(uint32_t label)
{
    uint64_t now = recorder_time_ns();
    close_epoch(now, now, label);
}

void timeline_before(struct writer *self)
{
    struct rec_header *header = recorder.header;
    uint64_t now = recorder_time_ns();
    if (now - self->ticked_ns > SLOW_STRIDE_NS)
        self->stride_bytes /= 8;
    else if (self->stride_bytes < LONGEST_STRIDE_BYTES)
        self->stride_bytes = self->stride_bytes * 2 + SHORTEST_STRIDE_BYTES;
    self->ticked_ns = now;

    uint64_t busy_at = atomic_load_explicit(&header->busy_at_ns, memory_order_relaxed);
    if (now > busy_at + BUSY_AT_GRAIN_NS)
        header->busy_at_ns = now;
    if (now >= atomic_load_explicit(&header->next_time_ns, memory_order_relaxed))
        close_epoch(now, busy_at, 0);
}

void timeline_after(struct writer *self)
{
    struct rec_header *header = recorder.header;
    self->unpublished_time += (uint64_t)(self->granted_credit - self->credit);
    uint64_t published = atomic_load_explicit(&header->time_bytes, memory_order_relaxed);
    uint64_t due = atomic_load_explicit(&header->next_time_bytes, memory_order_relaxed);
    uint64_t time = published + self->unpublished_time;
    /* Each thread adds its share a few times in an epoch, and otherwise only reads this line. */
    if (time >= due || self->unpublished_time > published / header->resolution / 8) {
        time =
            atomic_fetch_add(&header->time_bytes, self->unpublished_time) + self->unpublished_time;
        self->unpublished_time = 0;
        if (time >= due)
            close_epoch(self->ticked_ns, self->ticked_ns, 0);
        due = header->next_time_bytes;
    }
    int64_t until_due = due > time ? (int64_t)(due - time) : 0;
    self->credit =
        until_due < self->stride_bytes && !recorder.paused ? until_due : self->stride_bytes;
    self->granted_credit = self->credit;
    if (unlikely(header->added_bytes < REC_WORTH_KEEPING_BYTES || !recorder.filed))
        filing_review(self->ticked_ns);
}

void timeline_after_fork(void)
{
    next_gauges_ns = 0;
}
