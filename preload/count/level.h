/* The level: live bytes, and the mark of their highest point, which numbers the peaks.
 *
 * A thread that is alone holds back any amount. It raises the mark just before the heap falls from
 * a new height, so the peak is exact, and a heap that only grows costs nothing.
 *
 * Several threads each hold back up to their slack, and raise the mark as they publish. With S the
 * sum of all slack, the mark is within S of the true peak, and the heap that is saved when the mark
 * rises is within S of the mark, so the peak falls short by at most 2 S.
 *
 * An allocation reaches its row before the level, and a release after it. So whatever the order in
 * which threads run or die, the rows hold at least the bytes that raised the mark. */
#pragma once

#include "preload/store/owner.h"

/* One thread's. What it holds back is `full_room - room`. */
struct level_share {
    int64_t room; /* For more bytes; below 0, or above `span`, it must publish. */
    int64_t span;
    int64_t edge; /* With less room than this, the heap is above the mark. */
    struct rec_header *header;

    int64_t full_room, slack;
    const struct rec_totals *totals;
    int64_t earlier_calls; /* In those totals, by threads that have ended. */
    uint64_t publications;
    bool is_busy;
};

void level_publish(struct level_share *share);

HOT void level_rise(struct level_share *share, int64_t bytes)
{
    if (unlikely((share->room -= bytes) < 0))
        level_publish(share);
}

/* The first half of a fall. It may be repeated. */
HOT void level_mark_peak(struct level_share *share)
{
    if (share->room < share->edge) {
        union rec_mark *mark = &share->header->mark;
        mark->high += share->edge - share->room;
        mark->peaks++;
        share->edge = share->room;
        keep_order();
    }
}

HOT void level_fall(struct level_share *share, int64_t bytes)
{
    level_mark_peak(share);
    if (unlikely((share->room += bytes) > share->span))
        level_publish(share);
}

static inline int64_t level_held_back(const struct level_share *share)
{
    return share->full_room - __atomic_load_n(&share->room, __ATOMIC_RELAXED);
}

/* If the heap stands at the mark, makes this moment the peak, and returns true. */
bool level_mark_again(struct level_share *share);

/* Makes a share ready for a new thread; it is zeroed, or an ended thread's. Under the lock. */
void level_join(struct level_share *share, const struct rec_totals *totals);

/* Has a thread that is alone raise the mark as it rises, whenever it is this far above it. A fall
 * then needs no look at the mark, and the peak may be short by that much. For the start only. */
void level_mark_in_steps(int64_t bytes);

/* True until level_expect_others. */
bool level_is_kept_alone(void);

/* Must come before a second thread joins. `share` is the first one's, or NULL; its thread is the
 * caller, or is outside the hooks. */
void level_expect_others(struct level_share *share);

void level_after_fork(void);
