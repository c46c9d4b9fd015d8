#include "preload/process/timeline.h"

#include "common/epochs.h"
#include "common/keep_policy.h"
#include "preload/count/rows.h"
#include "preload/loader/allocator.h"
#include "preload/os/kernel.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/store/file.h"
#include "preload/store/plan.h"

enum {
    LONGEST_KEPT_STRIDE_BYTES = 256 << 10,
    SHORTEST_STRIDE_BYTES = 64,
    /* When a stride takes longer than this, calls are rare enough to read the clock more often. */
    SLOW_STRIDE_NS = 200000,
    GAUGE_GAP_NS = 2000000,
    /* Keeps threads from all writing one cache line at each look at the clock. */
    BUSY_AT_GRAIN_NS = 100000,
    SMALLEST_NEW_HEIGHT_BYTES = 1 << 20,
    FALL_FRACTION = 128,
};

static _Atomic uint64_t next_gauges_ns;
static _Atomic int64_t announced_height;

static void read_allocators_gauges(void)
{
    hook_frame frame = thread_state_hook_under_way();
    allocator_read_gauges(&owner_header()->latest, frame ? frame[1] : 0);
}

void timeline_read_gauges(bool may_call_allocator)
{
    if (may_call_allocator)
        read_allocators_gauges();
    FEATURES_ANNOUNCE(last_look, ());
    FEATURES_ANNOUNCE(epoch, ());
    owner_header()->arenas_due_ns = 0;
    gauges_read(owner_header(), OWN_PROC "/status");
}

static void refresh_gauges(uint64_t now)
{
    struct rec_header *header = owner_header();
    FEATURES_ANNOUNCE(epoch, ());
    uint64_t due = next_gauges_ns;
    uint64_t gap = GAUGE_GAP_NS + now / header->resolution;
    if (now < due || !file_exists() ||
        !atomic_compare_exchange_strong(&next_gauges_ns, &due, now + gap))
        return;
    /* A mapping may be booked from inside the allocator, or under the lock. */
    if (!plan->options.pages_as_heap)
        read_allocators_gauges();
    if (!file_policy_has_monitor())
        gauges_read(header, OWN_PROC "/status");
}

static void close_epoch(uint64_t now, uint64_t quiet_since_ns, uint32_t label)
{
    if (owner_is_paused() && !label)
        return;
    refresh_gauges(now);
    epoch_close(owner_header(), now, quiet_since_ns, label);
}

void timeline_snapshot(uint32_t label)
{
    uint64_t now = owner_time_ns();
    close_epoch(now, now, label);
}

/* With no monitor, an idle stretch is drawn from the last look at the clock before it. */
static int64_t longest_stride(const struct rec_header *header)
{
    return header->monitor_pid > 0 ? LONGEST_KEPT_STRIDE_BYTES : LARGE_MOVE_BYTES;
}

/* Returns when a thread was last seen to be busy before this. */
static uint64_t note_busy(struct rec_header *header, uint64_t now)
{
    uint64_t busy_at = atomic_load_explicit(&header->busy_at_ns, memory_order_relaxed);
    if (now > busy_at + BUSY_AT_GRAIN_NS)
        atomic_store_explicit(&header->busy_at_ns, now, memory_order_relaxed);
    return busy_at;
}

void timeline_extend_credit(struct thread_state *self)
{
    struct rec_header *header = self->live.header;
    struct pace *pace = &self->pace;
    if (pace->spare_credit < LARGE_MOVE_BYTES)
        return;
    uint64_t now = kernel_time_ns() - header->start_ns;
    if (now - pace->ticked_ns > SLOW_STRIDE_NS ||
        now >= atomic_load_explicit(&header->next_time_ns, memory_order_relaxed))
        return;
    note_busy(header, pace->ticked_ns = now);
    pace->spare_credit -= LARGE_MOVE_BYTES;
    self->credit += LARGE_MOVE_BYTES;
}

void timeline_before(struct thread_state *self)
{
    struct rec_header *header = owner_header();
    struct pace *pace = &self->pace;
    uint64_t now = owner_time_ns();
    int64_t longer = pace->stride_bytes * 2 + SHORTEST_STRIDE_BYTES;
    pace->stride_bytes = now - pace->ticked_ns > SLOW_STRIDE_NS ? pace->stride_bytes / 8
                         : longer < longest_stride(header)      ? longer
                                                                : longest_stride(header);
    pace->ticked_ns = now;

    uint64_t busy_at = note_busy(header, now);
    if (now >= atomic_load_explicit(&header->next_time_ns, memory_order_relaxed))
        close_epoch(now, busy_at, 0);
}

/* Snapshots alone would catch a heap that rises and falls between them at random heights. */
static void note_live_bytes(struct rec_header *header, const struct thread_state *self)
{
    int64_t live = header->live_bytes + live_held_back(&self->live);
    if (live > header->highest_live_bytes)
        atomic_store_explicit(&header->highest_live_bytes, live, memory_order_relaxed);

    int64_t high = __atomic_load_n(&header->high_water.high, __ATOMIC_RELAXED);
    int64_t announced = atomic_load_explicit(&announced_height, memory_order_relaxed);
    if (high > announced + announced / REC_NEAR_PEAK_FRACTION + SMALLEST_NEW_HEIGHT_BYTES &&
        live < high - high / FALL_FRACTION &&
        atomic_compare_exchange_strong(&announced_height, &announced, high))
        FEATURES_ANNOUNCE(last_look, ());
}

void timeline_after(struct thread_state *self)
{
    struct rec_header *header = owner_header();
    struct pace *pace = &self->pace;
    note_live_bytes(header, self);
    uint64_t held_back = (uint64_t)(self->totals->now[REC_TIME] - pace->published_time);
    uint64_t published = atomic_load_explicit(&header->time_bytes, memory_order_relaxed);
    uint64_t due = atomic_load_explicit(&header->next_time_bytes, memory_order_relaxed);
    uint64_t time = published + held_back;
    /* Each thread adds its share a few times in an epoch, and otherwise only reads this line. */
    if (time >= due || held_back * header->resolution * 8 > published) {
        time = atomic_fetch_add(&header->time_bytes, held_back) + held_back;
        pace->published_time += (int64_t)held_back;
        if (time >= due)
            close_epoch(pace->ticked_ns, pace->ticked_ns, 0);
        due = header->next_time_bytes;
    }
    int64_t until_due = due > time ? (int64_t)(due - time) : 0;
    self->credit =
        until_due < pace->stride_bytes && !owner_is_paused() ? until_due : pace->stride_bytes;
    bool is_brisk = self->credit == LARGE_MOVE_BYTES && file_policy_is_settled();
    int64_t reach = until_due < LONGEST_KEPT_STRIDE_BYTES ? until_due : LONGEST_KEPT_STRIDE_BYTES;
    pace->spare_credit = is_brisk ? reach - self->credit : 0;
    rows_retire_worn(self);
    if (live_is_kept_alone())
        live_publish(&self->live);
    if (live_is_kept_alone() || header->added_bytes < KEEP_POLICY_BYTES ||
        header->released_inheritance)
        file_policy_review(pace->ticked_ns);
}

void timeline_after_fork(void)
{
    next_gauges_ns = 0;
    announced_height = 0;
}
