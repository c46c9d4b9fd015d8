#include "analyzer/model/growth.h"

#include <math.h>
#include <string.h>

enum {
    MAX_STEPS = 24, /* Few enough that a leak outweighs the blocks that come and go in a step. */
    MIN_RISES = 3,
    MIN_SNAPSHOTS_AFTER_SPIKE = 6,
    TEARDOWN_LOOKBACK = 3,
    MAX_GROUP_DEPTH = 16,
};

/* A leak may be spread over many stacks or threads, none of which rises steadily alone. So sites
 * are judged singly, then those left over are pooled by ever fewer of their innermost frames. */
static const int pooling_depths[] = {MAX_GROUP_DEPTH, 4, 1};

/* Step S covers the changes of the snapshots after bounds[S], up to and with bounds[S + 1]. */
struct window {
    size_t bounds[MAX_STEPS + 1];
    int steps;
};

/* What a group of sites has done so far. Falls count only once a rise follows them, so that a
 * container that is freed at the end still shows. */
struct trend {
    int64_t this_step;
    float risen, fallen, fallen_since_rise, largest_rise;
    uint8_t rises, first_rise, last_rise, last_gap;
};

/* The sites that changed in the window and are not yet known to grow. */
struct candidates {
    uint32_t *group; /* By site; NO_ID for the others. */
    uint32_t group_count;
};

static int64_t heap_at(const struct profile *profile, size_t snapshot)
{
    return profile->snapshots.items[snapshot].heap_bytes;
}

/* Returns the position in `busy` at which the final descent begins. */
static size_t before_teardown(const struct profile *profile, const size_t *busy, size_t count)
{
    size_t last = count - 1;
    for (size_t i = last; i-- > count / 4 && last - i <= TEARDOWN_LOOKBACK;)
        if (heap_at(profile, busy[i]) > heap_at(profile, busy[last]))
            last = i;
    return last;
}

/* Start-up is the first tenth, or lasts until an early peak has been released. */
static size_t after_start_up(const struct profile *profile, const size_t *busy, size_t last)
{
    size_t peak = 0;
    for (size_t i = 1; i <= last; i++)
        if (heap_at(profile, busy[i]) > heap_at(profile, busy[peak]))
            peak = i;
    size_t trough = peak;
    while (trough < last && heap_at(profile, busy[trough + 1]) < heap_at(profile, busy[trough]))
        trough++;
    bool released = heap_at(profile, busy[trough]) < heap_at(profile, busy[peak]) / 2;
    if (released && trough > last / 10 && last - trough >= MIN_SNAPSHOTS_AFTER_SPIKE)
        return trough;
    return last / 10;
}

/* Steps are counted in snapshots that changed something, so idle time weighs nothing. */
static struct window choose_window(const struct profile *profile)
{
    struct window window = {0};
    size_t *busy = xcalloc(profile->snapshots.count, sizeof *busy);
    size_t count = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        if (snapshot->change_count && snapshot->time_ns != UNMEASURED)
            busy[count++] = i;
    }
    if (count > MIN_RISES) {
        size_t last = before_teardown(profile, busy, count);
        size_t first = after_start_up(profile, busy, last);
        size_t steps = last - first < MAX_STEPS ? last - first : MAX_STEPS;
        window.steps = (int)steps;
        for (size_t step = 0; steps && step <= steps; step++)
            window.bounds[step] = busy[first + (last - first) * step / steps];
    }
    free(busy);
    return window;
}

static const struct change *changes_after(const struct profile *profile, size_t snapshot)
{
    const struct snapshot *taken = &profile->snapshots.items[snapshot];
    return profile->changes.items + taken->first_change + taken->change_count;
}

static void end_step(struct trend *trend, int step)
{
    float moved = (float)trend->this_step;
    trend->this_step = 0;
    if (moved < 0 && trend->rises)
        trend->fallen_since_rise -= moved;
    if (moved <= 0)
        return;
    if (trend->rises++ == 0)
        trend->first_rise = (uint8_t)step;
    trend->last_gap = (uint8_t)(step - trend->last_rise);
    trend->last_rise = (uint8_t)step;
    trend->risen += moved;
    trend->fallen += trend->fallen_since_rise;
    trend->fallen_since_rise = 0;
    if (moved > trend->largest_rise)
        trend->largest_rise = moved;
}

static bool is_steady(const struct trend *trend, int steps)
{
    /* An array that doubles waits twice as long each time; anything later than that has stopped. */
    int quiet_steps = steps - 1 - trend->last_rise;
    bool still_rising = quiet_steps <= steps / 6 ||
                        (quiet_steps <= 2 * trend->last_gap && trend->fallen_since_rise == 0);
    return trend->rises >= MIN_RISES && still_rising &&
           trend->last_rise - trend->first_rise >= steps / 4 && trend->fallen <= trend->risen / 4 &&
           trend->largest_rise <= trend->risen * 0.7F;
}

static struct trend *follow_trends(const struct profile *profile, const struct window *window,
                                   const struct candidates *candidates)
{
    struct trend *trends = xcalloc(candidates->group_count, sizeof *trends);
    const uint32_t *group = candidates->group;
    for (int step = 0; step < window->steps; step++) {
        const struct change *begin = changes_after(profile, window->bounds[step]);
        const struct change *end = changes_after(profile, window->bounds[step + 1]);
        for (const struct change *change = begin; change < end; change++)
            if (group[change->site] != NO_ID)
                trends[group[change->site]].this_step += change->bytes;
        for (const struct change *change = begin; change < end; change++)
            if (group[change->site] != NO_ID)
                end_step(&trends[group[change->site]], step);
    }
    return trends;
}

static int64_t rate_of(const struct profile *profile, const struct window *window,
                       const struct trend *trend, int64_t gained_bytes)
{
    /* Far beyond any real rate, and small enough that sums cannot overflow. */
    const double highest_rate = 1e12;
    const struct snapshot *snapshots = profile->snapshots.items;
    int64_t elapsed_ns = snapshots[window->bounds[trend->last_rise + 1]].time_ns -
                         snapshots[window->bounds[trend->first_rise]].time_ns;
    if (gained_bytes <= 0 || elapsed_ns <= 0)
        return 0;
    return (int64_t)ceil(fmin((double)gained_bytes * 1e9 / (double)elapsed_ns, highest_rate));
}

/* Gives a rate to the sites of every steady group, and takes them off the candidates. */
static void settle_steady_groups(const struct profile *profile, const struct window *window,
                                 struct candidates *candidates, int64_t *site_rates)
{
    struct trend *trends = follow_trends(profile, window, candidates);
    uint32_t *group = candidates->group;
    for (uint32_t i = 0; i < candidates->group_count; i++)
        if (!is_steady(&trends[i], window->steps))
            trends[i].rises = 0;
    for (int step = 0; step < window->steps; step++) {
        const struct change *end = changes_after(profile, window->bounds[step + 1]);
        for (const struct change *at = changes_after(profile, window->bounds[step]); at < end;
             at++) {
            const struct trend *trend = group[at->site] == NO_ID ? NULL : &trends[group[at->site]];
            if (trend && trend->rises && step >= trend->first_rise && step <= trend->last_rise)
                site_rates[at->site] += at->bytes;
        }
    }
    for (size_t site = 0; site < profile->sites.count; site++) {
        if (group[site] == NO_ID || !trends[group[site]].rises)
            continue;
        site_rates[site] = rate_of(profile, window, &trends[group[site]], site_rates[site]);
        group[site] = NO_ID;
    }
    free(trends);
}

static struct candidates find_candidates(const struct profile *profile, const struct window *window)
{
    struct candidates candidates = {.group = xmalloc(profile->sites.count * sizeof(uint32_t))};
    memset(candidates.group, 0xFF, profile->sites.count * sizeof(uint32_t));
    const struct change *end = changes_after(profile, window->bounds[window->steps]);
    for (const struct change *at = changes_after(profile, window->bounds[0]); at < end; at++)
        if (candidates.group[at->site] == NO_ID)
            candidates.group[at->site] = candidates.group_count++;
    return candidates;
}

static void pool_candidates(const struct profile *profile, struct candidates *candidates, int depth)
{
    struct id_map groups = {0};
    for (size_t site = 0; site < profile->sites.count; site++) {
        if (candidates->group[site] == NO_ID)
            continue;
        uint64_t hash = 0;
        uint32_t stack = profile->sites.items[site].stack;
        for (int i = 0; i < depth && stack; i++, stack = profile->stacks.items[stack].caller)
            hash = (hash + profile->stacks.items[stack].frame + 1) * 0x9E3779B97F4A7C15U;
        candidates->group[site] = id_map_intern(&groups, hash, (uint32_t)groups.count);
    }
    candidates->group_count = (uint32_t)groups.count;
    id_map_free(&groups);
}

struct growth growth_measure(const struct profile *profile)
{
    struct growth growth = {.bytes_per_second = UNMEASURED,
                            .site_rates = xcalloc(profile->sites.count, sizeof(int64_t))};
    struct window window = choose_window(profile);
    if (window.steps < MIN_RISES)
        return growth;
    struct candidates candidates = find_candidates(profile, &window);
    settle_steady_groups(profile, &window, &candidates, growth.site_rates);
    for (size_t i = 0; i < sizeof pooling_depths / sizeof *pooling_depths; i++) {
        pool_candidates(profile, &candidates, pooling_depths[i]);
        settle_steady_groups(profile, &window, &candidates, growth.site_rates);
    }
    free(candidates.group);
    growth.first_snapshot = window.bounds[0];
    growth.last_snapshot = window.bounds[window.steps];
    growth.bytes_per_second = 0;
    for (size_t site = 0; site < profile->sites.count; site++)
        growth.bytes_per_second += growth.site_rates[site];
    return growth;
}

void growth_free(struct growth *growth)
{
    free(growth->site_rates);
    growth->site_rates = NULL;
}
