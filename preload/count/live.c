#include "preload/count/live.h"

#include "preload/store/plan.h"

/* The promise is the greater of --peak-inaccuracy and 16 KiB for each busy thread. The shortfall
 * is twice the slack, so half of that is the pool from which all slack is drawn. */
enum {
    BUSY_THREAD_CALLS = 100000,
    BUSY_THREAD_SLACK = (16 << 10) / 2,
    PUBLICATIONS_PER_REVIEW = 512,
    /* A stamp has room for only so many peaks. Past half of them, each must top the last by a share
     * that lets the other half suffice for any heap. */
    EXACT_PEAKS = REC_PEAKS_MASK / 2,
    COARSE_PEAK_SHIFT = 20,
};

#define ENDLESS_ROOM (INT64_C(1) << 62)

static _Atomic int64_t all_slack, busy_threads, shares;
static _Atomic bool has_others;
static int64_t step = -1;

static int64_t calls_in(const struct rec_totals *totals)
{
    return totals->now[REC_ALLOCATIONS] + totals->now[REC_FREES];
}

static void state_shortfall(struct rec_header *header, uint64_t bytes)
{
    for (uint64_t seen = header->peak_shortfall_bytes; seen < bytes;)
        if (atomic_compare_exchange_weak(&header->peak_shortfall_bytes, &seen, bytes))
            break;
}

static union rec_high_water read_high_water(const struct rec_header *header)
{
    return (union rec_high_water){
        .high = __atomic_load_n(&header->high_water.high, __ATOMIC_RELAXED),
        .peaks = __atomic_load_n(&header->high_water.peaks, __ATOMIC_RELAXED)};
}

static void review_slack(struct live_share *share)
{
    double percent = plan->options.peak_inaccuracy;
    if (percent <= 0 || plan->options.pages_as_heap)
        return;
    if (!share->is_busy && calls_in(share->totals) - share->earlier_calls >= BUSY_THREAD_CALLS) {
        share->is_busy = true;
        busy_threads++;
    }
    /* Twice the pool is that share of the lowest peak that may be reported: the high-water mark
     * less the pool.
     */
    int64_t pool =
        (int64_t)((double)read_high_water(share->header).high * (percent / (200 + percent)));
    int64_t wanted = pool / shares, for_the_busy = busy_threads * BUSY_THREAD_SLACK;
    if (share->is_busy && wanted < BUSY_THREAD_SLACK)
        wanted = BUSY_THREAD_SLACK;
    pool = pool > for_the_busy ? pool : for_the_busy;
    int64_t drawn = all_slack, slack;
    do {
        int64_t available = pool - (drawn - share->slack);
        slack = wanted < available ? wanted : available > 0 ? available : 0;
    } while (!atomic_compare_exchange_weak(&all_slack, &drawn, drawn - share->slack + slack));
    state_shortfall(share->header, 2 * (uint64_t)(drawn - share->slack + slack));
    share->slack = slack;
}

/* The height and the count change as one, so a thread that comes late cannot mark a lower heap. */
static void raise_high_water(struct rec_header *header, int64_t live)
{
    for (union rec_high_water seen = read_high_water(header); live > seen.high;) {
        if (seen.peaks >= EXACT_PEAKS && live - seen.high <= seen.high >> COARSE_PEAK_SHIFT) {
            state_shortfall(header, 2 * (uint64_t)all_slack + (uint64_t)(live - seen.high));
            return;
        }
        union rec_high_water expected = seen,
                             wanted = {.high = live, .peaks = seen.peaks + (step < 0)};
        seen.both =
            __sync_val_compare_and_swap(&header->high_water.both, expected.both, wanted.both);
        if (seen.both == expected.both)
            return;
    }
}

static void add_among_others(struct rec_header *header, int64_t bytes)
{
    if (bytes >= 0) {
        raise_high_water(header, atomic_fetch_add(&header->live_bytes, bytes) + bytes);
        return;
    }
    __builtin_prefetch(&header->live_bytes,
                       1); /* Fetches the line once, not to read and then write. */
    /* Whoever raised the live total may not have got to the high-water mark, and a release must not
     * overtake that.
     */
    int64_t seen = atomic_load_explicit(&header->live_bytes, memory_order_relaxed);
    do
        raise_high_water(header, seen);
    while (!atomic_compare_exchange_weak(&header->live_bytes, &seen, seen + bytes));
}

static void renew(struct live_share *share)
{
    const struct rec_header *header = share->header;
    bool is_alone = !has_others;
    int64_t below_high_water = is_alone ? header->high_water.high - header->live_bytes : 0;
    share->full_room = !is_alone ? share->slack : step < 0 ? ENDLESS_ROOM : below_high_water + step;
    share->room = share->full_room;
    share->span = is_alone ? INT64_MAX : 2 * share->slack;
    share->edge = is_alone && step < 0 ? ENDLESS_ROOM - below_high_water : INT64_MIN;
}

void live_publish(struct live_share *share)
{
    struct rec_header *header = share->header;
    if (has_others) {
        add_among_others(header, live_held_back(share));
        if (++share->publications % PUBLICATIONS_PER_REVIEW == 0)
            review_slack(share);
    } else {
        atomic_store_explicit(&header->live_bytes, header->live_bytes + live_held_back(share),
                              memory_order_relaxed);
        if (share->room < 0)
            raise_high_water(header, header->live_bytes);
        if (header->high_water.peaks >= EXACT_PEAKS)
            has_others = true;
    }
    renew(share);
}

bool live_repeat_peak(struct live_share *share)
{
    struct rec_header *header = share->header;
    union rec_high_water seen = read_high_water(header),
                         wanted = {.high = seen.high, .peaks = seen.peaks + 1};
    return header->live_bytes + live_held_back(share) >= seen.high &&
           wanted.peaks < EXACT_PEAKS / 2 &&
           __sync_bool_compare_and_swap(&header->high_water.both, seen.both, wanted.both);
}

void live_count_peak(struct rec_header *header)
{
    for (union rec_high_water seen = read_high_water(header); seen.peaks < REC_PEAKS_MASK;) {
        union rec_high_water expected = seen, wanted = {.high = seen.high, .peaks = seen.peaks + 1};
        seen.both =
            __sync_val_compare_and_swap(&header->high_water.both, expected.both, wanted.both);
        if (seen.both == expected.both)
            return;
    }
}

void live_join(struct live_share *share, const struct rec_totals *totals)
{
    if (share->header)
        add_among_others(share->header, live_held_back(share));
    else
        shares++;
    all_slack -= share->slack;
    *share = (struct live_share){.totals = totals, .earlier_calls = calls_in(totals)};
    share->header = owner_header();
    renew(share);
}

void live_note_peaks_in_steps(int64_t bytes)
{
    step = bytes;
}

bool live_is_kept_alone(void)
{
    return !has_others;
}

void live_expect_others(struct live_share *share)
{
    if (!atomic_exchange(&has_others, true) && share)
        live_publish(share);
}

void live_after_fork(void)
{
    all_slack = 0;
    busy_threads = 0;
    shares = 0;
    has_others = false;
}
