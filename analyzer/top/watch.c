#include "analyzer/top/watch.h"

#include <string.h>

#include "analyzer/model/estimates.h"

#define SECOND_NS INT64_C(1000000000)
#define GROWTH_SPAN_NS (5 * SECOND_NS)

static int64_t per_second(int64_t amount, int64_t span_ns)
{
    return span_ns > 0 ? (int64_t)((double)amount * SECOND_NS / (double)span_ns) : 0;
}

static const struct snapshot *last_snapshot(const struct profile *profile)
{
    return &profile->snapshots.items[profile->snapshots.count - 1];
}

const struct snapshot *watch_present(const struct watch *watch)
{
    return last_snapshot(watch->profile);
}

static int64_t rate_of(const struct profile *now, const struct profile *before,
                       enum measure measure)
{
    return per_second(profile_total(now, measure) - (before ? profile_total(before, measure) : 0),
                      last_snapshot(now)->time_ns - (before ? last_snapshot(before)->time_ns : 0));
}

/* A long run's own snapshots lie minutes apart, so each reading is kept for a while. */
static void extend_recent(struct watch *watch)
{
    const struct profile *profile = watch->profile;
    int64_t known_ns =
        watch->recent.count ? watch->recent.items[watch->recent.count - 1].time_ns : -1;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        struct snapshot snapshot = profile->snapshots.items[i];
        if (snapshot.time_ns > known_ns)
            array_push(&watch->recent, (struct snapshot){.time_ns = snapshot.time_ns,
                                                         .heap_bytes = snapshot.heap_bytes,
                                                         .highest_bytes = UNMEASURED});
    }
    int64_t start_ns = watch_present(watch)->time_ns - RECENT_SECONDS * SECOND_NS;
    size_t stale = 0;
    while (stale + 1 < watch->recent.count && watch->recent.items[stale + 1].time_ns <= start_ns)
        stale++;
    watch->recent.count -= stale;
    if (stale > 0)
        memmove(watch->recent.items, watch->recent.items + stale,
                watch->recent.count * sizeof *watch->recent.items);
}

/* After exec the process goes on as another program, with another recording. */
static bool follow_exec(struct watch *watch)
{
    struct error gone;
    struct live_target *successor = live_target_open(watch->target->pid, &gone);
    if (!successor)
        return false;
    live_target_close(watch->target);
    watch->target = successor;
    return true;
}

bool watch_read(struct watch *watch, struct error *error)
{
    const struct profile *before = watch->profile;
    struct profile *profile = live_target_read(watch->target, watch->symbolizer, error);
    if (profile && profile->ended.how == ENDED_UNKNOWN && follow_exec(watch)) {
        profile_free(profile);
        profile = live_target_read(watch->target, watch->symbolizer, error);
        before = NULL;
        watch->recent.count = 0;
    }
    if (!profile)
        return false;
    watch->allocations_per_second = rate_of(profile, before, MEASURE_ALLOCATIONS);
    watch->bytes_per_second = rate_of(profile, before, MEASURE_ALLOCATED_BYTES);
    blame_free(watch->blame);
    profile_free(watch->profile);
    profile->settings.time_unit = TIME_MS;
    watch->profile = profile;
    watch->blame = blame_new(profile, watch->selectors);
    extend_recent(watch);
    process_list_read(&watch->process_list);
    return true;
}

bool watch_switch(struct watch *watch, pid_t pid, struct error *error)
{
    struct live_target *target = live_target_open(pid, error);
    if (!target)
        return false;
    struct watch other = {.target = target,
                          .symbolizer = watch->symbolizer,
                          .selectors = watch->selectors,
                          .process_list = watch->process_list};
    bool is_read = watch_read(&other, error);
    struct watch *unwanted = is_read ? watch : &other;
    watch_clear(unwanted);
    live_target_close(unwanted->target);
    if (is_read)
        *watch = other;
    return is_read;
}

void watch_clear(struct watch *watch)
{
    blame_free(watch->blame);
    profile_free(watch->profile);
    array_free(&watch->recent);
    watch->blame = NULL;
    watch->profile = NULL;
}

struct weights watch_growth(const struct watch *watch, int64_t *span_ns)
{
    const struct profile *profile = watch->profile;
    int64_t now_ns = watch_present(watch)->time_ns;
    size_t start = profile->snapshots.count - 1;
    while (start > 0 && now_ns - profile->snapshots.items[start].time_ns < GROWTH_SPAN_NS)
        start--;
    *span_ns = now_ns - profile->snapshots.items[start].time_ns;
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (size_t i = start + 1; i < profile->snapshots.count; i++)
        profile_apply_changes(profile, i, values);
    mapped_apply_changes(profile, start + 1, SIZE_MAX, values);
    /* Rounding each of 100,000 sites' small rates by itself would lose them all. */
    int64_t bytes = 0;
    int64_t given = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        bytes += values[i];
        values[i] = per_second(bytes, *span_ns) - given;
        given += values[i];
    }
    return weights_adopt(watch->blame, METRIC_GROWTH, values);
}
