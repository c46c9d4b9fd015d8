/* The live total: live bytes, and the high-water mark of their highest point, which numbers the
 * peaks.
 *
 * A thread that is alone holds back any amount. It raises the high-water mark just before the heap
 * falls from a new height, so the peak is exact, and a heap that only grows costs nothing.
 *
 * Several threads each hold back up to their slack, and raise the high-water mark as they publish.
 * With S the sum of all slack, the high-water mark is within S of the true peak, and the heap that
 * is saved when the high-water mark rises is within S of the high-water mark, so the peak falls
 * short by at most 2 S.
 *
 * An allocation reaches its row before the live total, and a release after it. So whatever the
 * order in which threads run or die, the rows hold at least the bytes that raised the high-water
 * mark. */
#pragma once

#include "preload/store/owner.h"

/* One thread's. What it holds back is `full_room - room`. */
struct live_share {
    int64_t room; /* For more bytes; below 0, or above `span`, it must publish. */
    int64_t span;
    int64_t edge; /* With less room than this, the heap is above the high-water mark. */
    struct rec_header *header;

    int64_t full_room, slack;
    const struct rec_totals *totals;
    int64_t earlier_calls; /* In those totals, by threads that have ended. */
    uint64_t publications;
    bool is_busy;
};

void live_publish(struct live_share *share);

HOT void live_rise(struct live_share *share, int64_t bytes)
{
    if (unlikely((share->room -= bytes) < 0))
        live_publish(share);
}

/* The first half of a fall. It may be repeated. */
HOT void live_note_peak(struct live_share *share)
{
    if (share->room < share->edge) {
        union rec_high_water *mark = &share->header->high_water;
        mark->high += share->edge - share->room;
        mark->peaks++;
        share->edge = share->room;
        keep_order();
    }
}

HOT void live_fall(struct live_share *share, int64_t bytes)
{
    live_note_peak(share);
    if (unlikely((share->room += bytes) > share->span))
        live_publish(share);
}

static inline int64_t live_held_back(const struct live_share *share)
{
    return share->full_room - __atomic_load_n(&share->room, __ATOMIC_RELAXED);
}

/* If the heap stands at the high-water mark, makes this moment the peak, and returns true. */
bool live_repeat_peak(struct live_share *share);

/* Makes a share ready for a new thread; it is zeroed, or an ended thread's. Under the lock. */
void live_join(struct live_share *share, const struct rec_totals *totals);

/* For --sample, at the start only. A thread that is alone then raises the high-water mark as it
 * rises, whenever it is this far above it. A fall needs no look at the mark, which may be short by
 * that much. A new mark then counts as no peak: live_count_peak makes one. */
void live_note_peaks_in_steps(int64_t bytes);
void live_count_peak(struct rec_header *header);

/* True until live_expect_others. */
bool live_is_kept_alone(void);

/* Must come before a second thread joins. `share` is the first one's, or NULL; its thread is the
 * caller, or is outside the hooks. */
void live_expect_others(struct live_share *share);

void live_after_fork(void);
