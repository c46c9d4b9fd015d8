#include "preload/record/level.h"

/* The promise is the greater of --peak-inaccuracy and 16 KiB for each busy thread. The shortfall
 * is twice the slack, so half of that is the pool from which all slack is drawn. */
enum {
    BUSY_THREAD_CALLS = 100000,
    BUSY_THREAD_SLACK = (16 << 10) / 2,
    PUBLICATIONS_PER_REVIEW = 512,
};

static _Atomic int64_t all_slack, busy_threads;

static void review_slack(struct writer *self)
{
    double percent = recorder.plan->options.peak_inaccuracy;
    if (percent <= 0 || recorder.pages_as_heap)
        return;
    if (!self->is_busy && self->calls >= BUSY_THREAD_CALLS) {
        self->is_busy = true;
        busy_threads++;
    }
    /* Twice the pool is that share of the lowest peak that may be reported: the mark less the pool.
     */
    int64_t pool = (int64_t)((double)level_high() * (percent / (200 + percent)));
    int64_t wanted = pool / writers_count(), for_the_busy = busy_threads * BUSY_THREAD_SLACK;
    if (self->is_busy && wanted < BUSY_THREAD_SLACK)
        wanted = BUSY_THREAD_SLACK;
    pool = pool > for_the_busy ? pool : for_the_busy;
    int64_t drawn = all_slack, slack;
    do {
        int64_t available = pool - (drawn - self->slack);
        slack = wanted < available ? wanted : available > 0 ? available : 0;
    } while (!atomic_compare_exchange_weak(&all_slack, &drawn, drawn - self->slack + slack));
    uint64_t shortfall = 2 * (uint64_t)(drawn - self->slack + slack);
    self->slack = slack;
    _Atomic uint64_t *stated = &recorder.header->peak_shortfall_bytes;
    for (uint64_t seen = *stated; seen < shortfall;)
        if (atomic_compare_exchange_weak(stated, &seen, shortfall))
            break;
}

static void add_atomically(int64_t bytes)
{
    struct rec_header *header = recorder.header;
    __builtin_prefetch(&header->level,
                       1); /* Fetches the line once, not to read and then to write. */
    union rec_level seen = {.total = __atomic_load_n(&header->level.total, __ATOMIC_RELAXED),
                            .high = level_high()};
    union rec_level wanted, expected;
    do {
        expected = seen;
        wanted = (union rec_level){.total = seen.total + bytes, .high = seen.high};
        if (wanted.total > wanted.high)
            wanted.high = wanted.total;
        seen.both = __sync_val_compare_and_swap(&header->level.both, expected.both, wanted.both);
    } while (seen.both != expected.both);
    /* Whoever raised the mark may not have got this far, and a release must not overtake that. */
    for (int64_t shown = level_high(); shown < wanted.high;)
        if (atomic_compare_exchange_weak(&header->high, &shown, wanted.high))
            break;
}

void level_publish(struct writer *self, int64_t bytes)
{
    add_atomically(bytes);
    atomic_store_explicit(&self->unpublished, 0, memory_order_relaxed);
    if (++self->publications % PUBLICATIONS_PER_REVIEW == 0)
        review_slack(self);
}

static int64_t inherited_bytes(void)
{
    return recorder.header->inherited_bytes > 0 ? recorder.header->inherited_bytes : 0;
}

int64_t level_current_bytes(void)
{
    return inherited_bytes() + __atomic_load_n(&recorder.header->level.total, __ATOMIC_RELAXED) +
           writers_unpublished_bytes();
}

int64_t level_peak_bytes(void)
{
    int64_t current = level_current_bytes(), high = inherited_bytes() + level_high();
    return high > current ? high : current;
}

void level_reset_slack(struct writer *writer)
{
    add_atomically(atomic_exchange(&writer->unpublished, 0));
    all_slack -= writer->slack;
    writer->slack = 0;
    writer->calls = writer->publications = 0;
    writer->is_busy = false;
}

void level_after_fork(void)
{
    all_slack = 0;
    busy_threads = 0;
}
