#include "analyzer/model/growth.h"

#include <math.h>
#include <string.h>

#include "analyzer/base/text_set.h"

enum {
    MAX_STEPS = 24, /* Few enough that a leak outweighs the blocks that come and go in a step. */
    MIN_RISES = 3,
    TRICKLE_FRACTION = 32, /* A rise this much smaller than the largest does not count. */
    TEARDOWN_LOOKBACK = 3,
    SHORTEST_RUN_NS = 200000000,
    SHORTEST_REST_NS = 50000000,
    EXIT_SLACK_NS = 250000000,
    DEEPEST_POOLING = 16,
    /* Only interpreters have more pools, as their deep stacks are nearly all unique. */
    MAX_POOLS = 20000,
};

/* A leak may be spread over many stacks or threads, none of which rises steadily alone. So sites
 * are judged singly, then those left over are pooled by ever fewer of their innermost frames. */
static const int pooling_depths[] = {DEEPEST_POOLING, 4, 1};

/* Step S covers the changes of the snapshots after bounds[S], up to and with bounds[S + 1]. */
struct window {
    size_t bounds[MAX_STEPS + 1];
    int steps;
    int64_t end_ns; /* When the final descent begins, or else the run ends. */
};

/* What a group of sites has done so far. Falls count only once a rise follows them, so that a
 * container that is freed at the end still shows. */
struct trend {
    float this_step, risen, fallen, fallen_since_rise, largest_rise;
    uint8_t rises, first_rise, last_rise, last_gap;
};

/* A site whose bytes differ between the two ends of the window, or that rose often. */
struct candidate {
    uint32_t site;
    uint32_t group; /* NO_ID if it takes no part in this round. */
};

struct move {
    uint32_t candidate;
    float bytes;
};

struct search {
    const struct profile *profile;
    struct window window;
    ARRAY(struct candidate) candidates;
    uint32_t group_count;
    ARRAY(struct move) moves; /* Of the candidates, step by step. */
    size_t first_move[MAX_STEPS + 1];
    int64_t *site_rates;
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

static int64_t time_at(const struct profile *profile, size_t snapshot)
{
    return profile->snapshots.items[snapshot].time_ns;
}

/* Returns the first position in `busy` at which the heap has halved from near its peak; `count` if
 * there is none, or if the peak is still to come, as when the heap fills and drains over and over.
 */
static size_t first_release(const struct profile *profile, const size_t *busy, size_t count,
                            int64_t peak_bytes)
{
    int64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t bytes = heap_at(profile, busy[i]);
        if (highest > peak_bytes / 2 && bytes < highest / 2)
            return highest == peak_bytes ? i : count;
        highest = bytes > highest ? bytes : highest;
    }
    return count;
}

static int64_t highest_heap(const struct profile *profile, const size_t *busy, size_t count)
{
    int64_t highest = 0;
    for (size_t i = 0; i < count; i++)
        if (heap_at(profile, busy[i]) > highest)
            highest = heap_at(profile, busy[i]);
    return highest;
}

/* Returns the position in `busy` at which the peak has been released, if the program then goes on
 * to other work; else 0. */
static size_t after_spike(const struct profile *profile, const size_t *busy, size_t count)
{
    int64_t peak_bytes = highest_heap(profile, busy, count);
    size_t released = first_release(profile, busy, count, peak_bytes);
    if (released == count)
        return 0;
    size_t trough = released;
    int rises = 0;
    for (size_t i = released + 1; i < count && rises < MIN_RISES; i++) {
        rises += heap_at(profile, busy[i]) > heap_at(profile, busy[i - 1]);
        if (heap_at(profile, busy[i]) < heap_at(profile, busy[trough])) {
            trough = i;
            rises = 0;
        }
    }
    int64_t regained_bytes =
        highest_heap(profile, busy + trough, count - trough) - heap_at(profile, busy[trough]);
    int64_t end_ns = time_at(profile, profile->snapshots.count - 1);
    if (rises == MIN_RISES && (regained_bytes > peak_bytes / 200 ||
                               time_at(profile, busy[trough]) < end_ns - end_ns / 10))
        return trough;
    return time_at(profile, busy[released]) < end_ns / 2 ? released : 0;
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
        size_t first = after_spike(profile, busy, count);
        size_t last = first + before_teardown(profile, busy + first, count - first);
        if (first < last / 10) /* Start-up takes a tenth at least. */
            first = last / 10;
        size_t steps = last - first < MAX_STEPS ? last - first : MAX_STEPS;
        window.steps = (int)steps;
        for (size_t step = 0; steps && step <= steps; step++)
            window.bounds[step] = busy[first + (last - first) * step / steps];
        size_t end = busy[last];
        while (end + 1 < profile->snapshots.count &&
               heap_at(profile, end) >= heap_at(profile, busy[last]) / 8 * 7)
            end++;
        window.end_ns = time_at(profile, end);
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
    float moved = trend->this_step;
    trend->this_step = 0;
    if (moved < 0 && trend->rises)
        trend->fallen_since_rise -= moved;
    if (moved <= 0)
        return;
    trend->risen += moved;
    if (moved < trend->largest_rise / TRICKLE_FRACTION)
        return;
    if (trend->rises++ == 0)
        trend->first_rise = (uint8_t)step;
    trend->last_gap = (uint8_t)(step - trend->last_rise);
    trend->last_rise = (uint8_t)step;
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
           trend->largest_rise <= (trend->risen - trend->fallen) * 0.65F;
}

static int64_t rise_start_ns(const struct search *search, const struct trend *trend)
{
    return time_at(search->profile, search->window.bounds[trend->first_rise]);
}

static int64_t rise_end_ns(const struct search *search, const struct trend *trend)
{
    return time_at(search->profile, search->window.bounds[trend->last_rise + 1]);
}

/* Steps leave idle time out, so by them a start-up that is followed by rest seems to last to the
 * end. By the clock, a rise was start-up if the rest after it is clearly the longer part of the
 * run. */
static bool was_start_up(const struct search *search, const struct trend *trend)
{
    int64_t before_ns = rise_end_ns(search, trend);
    int64_t flat_ns = search->window.end_ns - before_ns;
    return flat_ns > SHORTEST_REST_NS && flat_ns > before_ns &&
           flat_ns - before_ns > (before_ns < EXIT_SLACK_NS ? before_ns : EXIT_SLACK_NS);
}

/* Of a program that was killed, what was growing is the question however soon that came. */
static bool is_too_short(const struct profile *profile)
{
    return time_at(profile, profile->snapshots.count - 1) < SHORTEST_RUN_NS &&
           profile->ended.how != ENDED_SIGNAL;
}

static struct trend *follow_trends(const struct search *search)
{
    struct trend *trends = xcalloc(search->group_count, sizeof *trends);
    const struct candidate *candidates = search->candidates.items;
    for (int step = 0; step < search->window.steps; step++) {
        const struct move *begin = search->moves.items + search->first_move[step];
        const struct move *end = search->moves.items + search->first_move[step + 1];
        for (const struct move *move = begin; move < end; move++)
            if (candidates[move->candidate].group != NO_ID)
                trends[candidates[move->candidate].group].this_step += move->bytes;
        for (const struct move *move = begin; move < end; move++)
            if (candidates[move->candidate].group != NO_ID)
                end_step(&trends[candidates[move->candidate].group], step);
    }
    return trends;
}

static int64_t rate_of(const struct search *search, const struct trend *trend, double gained_bytes)
{
    /* Far beyond any real rate, and small enough that sums cannot overflow. */
    const double highest_rate = 1e12;
    int64_t elapsed_ns = rise_end_ns(search, trend) - rise_start_ns(search, trend);
    if (gained_bytes <= 0 || elapsed_ns <= 0)
        return 0;
    return (int64_t)ceil(fmin(gained_bytes * 1e9 / (double)elapsed_ns, highest_rate));
}

static const struct trend *steady_trend(const struct trend *trends, struct candidate candidate)
{
    return candidate.group != NO_ID && trends[candidate.group].rises ? &trends[candidate.group]
                                                                     : NULL;
}

/* Gives a rate to the sites of every steady group. Their `site` becomes NO_ID. */
static void settle_steady_groups(struct search *search)
{
    struct trend *trends = follow_trends(search);
    for (uint32_t i = 0; i < search->group_count; i++)
        if (!is_steady(&trends[i], search->window.steps) || was_start_up(search, &trends[i]))
            trends[i].rises = 0;
    struct candidate *candidates = search->candidates.items;
    double *gains = xcalloc(search->candidates.count, sizeof *gains);
    for (int step = 0; step < search->window.steps; step++) {
        for (size_t i = search->first_move[step]; i < search->first_move[step + 1]; i++) {
            struct move move = search->moves.items[i];
            const struct trend *trend = steady_trend(trends, candidates[move.candidate]);
            if (trend && step >= trend->first_rise && step <= trend->last_rise)
                gains[move.candidate] += move.bytes;
        }
    }
    for (size_t i = 0; i < search->candidates.count; i++) {
        const struct trend *trend = steady_trend(trends, candidates[i]);
        if (trend) {
            search->site_rates[candidates[i].site] = rate_of(search, trend, gains[i]);
            candidates[i] = (struct candidate){NO_ID, NO_ID};
        }
    }
    free(gains);
    free(trends);
}

/* Those that rose often enough start as groups of their own. Returns each site's candidate. */
static uint32_t *find_candidates(struct search *search)
{
    const struct profile *profile = search->profile;
    const struct window *window = &search->window;
    uint32_t *ids = xcalloc(profile->sites.count, sizeof *ids);
    int64_t *gains = search->site_rates; /* Borrowed, and left as zeros. */
    const struct change *end = changes_after(profile, window->bounds[window->steps]);
    for (const struct change *at = changes_after(profile, window->bounds[0]); at < end; at++) {
        gains[at->site] += at->bytes;
        ids[at->site] += at->bytes > 0;
    }
    for (uint32_t site = 0; site < profile->sites.count; site++) {
        bool rose_often = ids[site] >= MIN_RISES;
        ids[site] = rose_often || gains[site] ? (uint32_t)search->candidates.count : NO_ID;
        gains[site] = 0;
        if (ids[site] != NO_ID)
            array_push(&search->candidates,
                       (struct candidate){site, rose_often ? search->group_count++ : NO_ID});
    }
    return ids;
}

static void collect_moves(struct search *search)
{
    const size_t *bounds = search->window.bounds;
    uint32_t *ids = find_candidates(search);
    array_reserve(&search->moves, search->profile->changes.count);
    for (int step = 0; step < search->window.steps; step++) {
        const struct change *end = changes_after(search->profile, bounds[step + 1]);
        for (const struct change *at = changes_after(search->profile, bounds[step]); at < end; at++)
            if (ids[at->site] != NO_ID)
                array_push(&search->moves, (struct move){ids[at->site], (float)at->bytes});
        search->first_move[step + 1] = search->moves.count;
    }
    free(ids);
}

/* False if that depth makes too many pools to be worth judging. */
static bool pool_candidates(struct search *search, int depth)
{
    const struct profile *profile = search->profile;
    struct key_set groups = {0};
    for (size_t i = 0; i < search->candidates.count && groups.parts.count <= MAX_POOLS; i++) {
        struct candidate *candidate = &search->candidates.items[i];
        if (candidate->site == NO_ID)
            continue;
        uint32_t frames[DEEPEST_POOLING];
        int count = 0;
        uint32_t stack = profile->sites.items[candidate->site].stack;
        for (; count < depth && stack; stack = profile->stacks.items[stack].caller)
            frames[count++] = profile->stacks.items[stack].frame;
        candidate->group = key_bytes(&groups, 0, frames, count * sizeof *frames) - 1;
    }
    search->group_count = (uint32_t)groups.parts.count;
    key_set_free(&groups);
    return search->group_count <= MAX_POOLS;
}

static struct growth measure_changes(const struct profile *profile)
{
    struct search search = {.profile = profile,
                            .window = choose_window(profile),
                            .site_rates = xcalloc(profile->sites.count, sizeof(int64_t))};
    struct growth growth = {UNMEASURED, search.site_rates};
    if (search.window.steps < MIN_RISES || is_too_short(profile))
        return growth;
    collect_moves(&search);
    settle_steady_groups(&search);
    for (size_t i = 0; i < sizeof pooling_depths / sizeof *pooling_depths; i++)
        if (pool_candidates(&search, pooling_depths[i]))
            settle_steady_groups(&search);
    array_free(&search.candidates);
    array_free(&search.moves);
    growth.bytes_per_second = 0;
    for (size_t site = 0; site < profile->sites.count; site++)
        growth.bytes_per_second += growth.site_rates[site];
    return growth;
}

/* Mappings rise and fall by rules of their own, so they are judged as if they were the heap. */
static struct growth measure_mappings(const struct profile *profile)
{
    struct profile mapped = *profile;
    size_t size = profile->snapshots.count * sizeof *profile->snapshots.items, next = 0;
    mapped.snapshots.items = xmemdup(profile->snapshots.items, size, size);
    memset(&mapped.changes, 0, sizeof mapped.changes);
    int64_t total = 0;
    for (size_t i = 0; i < mapped.snapshots.count; i++) {
        struct snapshot *snapshot = &mapped.snapshots.items[i];
        const struct mapped_change *changes = profile->mapped.changes.items;
        for (snapshot->first_change = next;
             next < profile->mapped.changes.count && changes[next].snapshot == i; next++) {
            array_push(&mapped.changes, (struct change){changes[next].site, changes[next].bytes});
            total += changes[next].bytes;
        }
        snapshot->change_count = next - snapshot->first_change;
        snapshot->heap_bytes = total;
    }
    struct growth growth = measure_changes(&mapped);
    free(mapped.snapshots.items);
    array_free(&mapped.changes);
    return growth;
}

struct growth growth_measure(const struct profile *profile)
{
    struct growth growth = measure_changes(profile);
    if (profile->mapped.changes.count < MIN_RISES)
        return growth;
    struct growth mapped = measure_mappings(profile);
    if (mapped.bytes_per_second > 0) {
        for (size_t site = profile_heap_sites(profile); site < profile->sites.count; site++)
            growth.site_rates[site] = mapped.site_rates[site];
        growth.bytes_per_second =
            mapped.bytes_per_second + (growth.bytes_per_second > 0 ? growth.bytes_per_second : 0);
    }
    growth_free(&mapped);
    return growth;
}

void growth_free(struct growth *growth)
{
    free(growth->site_rates);
    growth->site_rates = NULL;
}
