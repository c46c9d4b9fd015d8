#include "preload/record/level.h"

/* The promise is the greater of --peak-inaccuracy and 16 KiB for each busy thread. Each may use
 * half of itself, so that their sum keeps it too, and the shortfall is twice the slack. */
enum {
    BUSY_THREAD_CALLS = 100000,
    BUSY_THREAD_SLACK = (16 << 10) / 4,
    CALLS_PER_REVIEW = 1000,
};

static _Atomic int64_t all_slack, budget_spent;

static void set_slack(struct writer *writer, int64_t slack)
{
    int64_t more = slack - writer->slack;
    uint64_t shortfall = 2 * (uint64_t)(atomic_fetch_add(&all_slack, more) + more);
    writer->slack = slack;
    _Atomic uint64_t *stated = &recorder.header->peak_shortfall_bytes;
    for (uint64_t seen = *stated; seen < shortfall;)
        if (atomic_compare_exchange_weak(stated, &seen, shortfall))
            break;
}

static void review_slack(struct writer *self)
{
    double percent = recorder.plan->options.peak_inaccuracy;
    if (percent <= 0 || recorder.pages_as_heap)
        return;
    int64_t budget = (int64_t)((double)level_high() * (percent < 100 ? percent : 100) / 100 / 4);
    int64_t more = budget / writers_count() - self->slack_from_budget;
    if (atomic_fetch_add(&budget_spent, more) + more > budget && more > 0)
        budget_spent -= more;
    else
        self->slack_from_budget += more;
    bool is_busy = self->published_calls >= BUSY_THREAD_CALLS;
    set_slack(self, self->slack_from_budget + (is_busy ? BUSY_THREAD_SLACK : 0));
}

static void add_atomically(int64_t bytes)
{
    union rec_level *level = &recorder.header->level;
    union rec_level seen = {.total = __atomic_load_n(&level->total, __ATOMIC_RELAXED),
                            .high = level_high()};
    for (;;) {
        union rec_level wanted = {.total = seen.total + bytes, .high = seen.high};
        if (wanted.total > wanted.high)
            wanted.high = wanted.total;
        union rec_level found = {
            .both = __sync_val_compare_and_swap(&level->both, seen.both, wanted.both)};
        if (found.both == seen.both)
            return;
        seen = found;
    }
}

void level_publish(struct writer *self, int64_t bytes)
{
    add_atomically(bytes);
    atomic_store_explicit(&self->unpublished, 0, memory_order_relaxed);
    if (++self->published_calls % CALLS_PER_REVIEW == 0)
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
    budget_spent -= writer->slack_from_budget;
    writer->slack_from_budget = 0;
    writer->published_calls = 0;
    set_slack(writer, 0);
}

void level_after_fork(void)
{
    all_slack = budget_spent = 0;
}
