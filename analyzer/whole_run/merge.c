#include "analyzer/whole_run/merge.h"

#include <math.h>
#include <string.h>

#include "analyzer/analysis/bounds.h"
#include "analyzer/whole_run/tracker.h"
#include "include/small_heaps.h"

/* Sums of times up to this cannot overflow, whatever a file says. */
#define MOST_NS 0x1p60

struct point {
    int64_t time_ns;
    struct heap_point own;
    int64_t inherited, resident;
};

struct track {
    struct member member;
    char *name;
    int64_t started_at_us;
    int64_t shortfall, most_rss_bytes;
    int64_t untimed_bytes; /* What its threads can have moved since they last read the clock. */
    ARRAY(struct point) points;
    uint32_t id; /* In the tracker. */
    size_t next; /* The first point that the sweep has not passed. */
};

struct run_merge {
    ARRAY(struct track) tracks;
    bool is_incomplete, is_sampled;
};

struct run_merge *run_merge_new(void)
{
    return xcalloc(1, sizeof(struct run_merge));
}

/* The main thread's name is the only title that a profile has. */
static char *title_of(const struct profile *profile)
{
    const char *program = profile->command.count ? lbasename(profile->command.items[0]) : "?";
    for (size_t i = 0; i < profile->threads.count; i++) {
        const struct thread *thread = &profile->threads.items[i];
        if (thread->tid == profile->pid && thread->name && *thread->name &&
            strncmp(program, thread->name, strlen(thread->name)) != 0)
            return xstrdup(thread->name);
    }
    return xstrdup(program);
}

static struct track track_of(const struct profile *profile)
{
    struct track track = {
        .member = {profile->pid, profile->parent_pid, NULL, 0, profile->peak_rss_bytes, false},
        .name = title_of(profile),
        .started_at_us = profile->started_at_us,
        .shortfall = sane_bytes(profile->peak_shortfall_bytes),
        .untimed_bytes = sane_bytes((int64_t)profile->threads.count * SMALL_HEAP_STEP_BYTES),
    };
    uint32_t inherited_thread = profile_inherited_thread(profile);
    struct point point = {0};
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        for (size_t j = 0; j < snapshot->change_count && inherited_thread != NO_ID; j++) {
            struct change change = profile->changes.items[snapshot->first_change + j];
            if (profile->sites.items[change.site].thread == inherited_thread)
                point.inherited = sane_bytes(point.inherited + change.bytes);
        }
        point.time_ns =
            (int64_t)fmin(fmax((double)snapshot->time_ns, (double)point.time_ns), MOST_NS);
        point.own = (struct heap_point){sane_bytes(snapshot->heap_bytes - point.inherited),
                                        snapshot->time_bytes};
        if (snapshot->gauges[GAUGE_RSS] != UNMEASURED)
            point.resident = sane_bytes(snapshot->gauges[GAUGE_RSS]);
        track.member.peak_bytes = larger(track.member.peak_bytes, point.own.bytes);
        array_push(&track.points, point);
    }
    /* A process that was killed may have written all its memory since RSS was last read. */
    const struct snapshot *peak = &profile->snapshots.items[profile_peak_snapshot(profile)];
    /* A child that frees inherited blocks may hold most of its own at another time than its peak.
     */
    track.shortfall += sane_bytes(peak->heap_bytes - point.inherited - track.member.peak_bytes);
    track.most_rss_bytes = sane_bytes(profile->peak_rss_bytes);
    int64_t rss_bound = bounds_of_rss(profile).high;
    if (rss_bound != UNBOUNDED && track.most_rss_bytes > 0)
        track.most_rss_bytes = sane_bytes(rss_bound);
    else
        track.most_rss_bytes += sane_bytes(peak->heap_bytes) + sane_bytes(peak->extra_bytes) +
                                sane_bytes(profile->mapped.peak_bytes);
    for (size_t i = 0; i < profile->warnings.count; i++)
        track.member.oom_killed |= strcmp(profile->warnings.items[i].code, "oom_killed") == 0;
    return track;
}

static void free_track(struct track *track)
{
    free(track->name);
    array_free(&track->points);
}

static int64_t end_of(const struct track *track)
{
    return track->points.count ? track->points.items[track->points.count - 1].time_ns : -1;
}

bool run_merge_add(struct run_merge *merge, uint32_t process, const struct profile *profile)
{
    if (process == merge->tracks.count)
        array_push(&merge->tracks, (struct track){0});
    struct track track = track_of(profile);
    struct track *known = &merge->tracks.items[process];
    bool is_longer = end_of(&track) > end_of(known);
    free_track(is_longer ? known : &track);
    if (is_longer)
        *known = track;
    merge->is_incomplete |= !profile->complete;
    merge->is_sampled |= profile->sampling.interval_bytes > 0;
    return is_longer;
}

struct event {
    int64_t time_ns;
    uint32_t track, point;
};

static int compare_events(const void *left, const void *right)
{
    const struct event *a = left;
    const struct event *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    uint64_t first = id_pair(a->track, a->point);
    uint64_t second = id_pair(b->track, b->point);
    return (first > second) - (first < second);
}

/* `is_at_point`: the time is that of the track's own latest snapshot. Between two, the heap is the
 * lower of them: a slope would make one process's fall overlap another's rise. */
static struct process_reading read_track(const struct track *track, int64_t time_ns,
                                         bool is_at_point)
{
    size_t end = is_at_point ? track->next - 1 : track->next;
    const struct point *to = &track->points.items[end];
    const struct point *from = end > 0 ? to - 1 : to;
    double span = (double)(to->time_ns - from->time_ns);
    double share = is_at_point || span <= 0 ? 1 : (double)(time_ns - from->time_ns) / span;
    int64_t peak = track->member.peak_bytes + track->shortfall;
    struct heap_bounds bounds = heap_between(from->own, to->own, peak);
    bounds.lowest = larger(bounds.lowest - track->untimed_bytes, 0);
    bounds.highest = larger(bounds.highest, smaller(bounds.highest + track->untimed_bytes, peak));
    return (struct process_reading){
        .member = track->id,
        .own_bytes = is_at_point ? to->own.bytes : smaller(from->own.bytes, to->own.bytes),
        .inherited_bytes = to->inherited,
        .floor_bytes = is_at_point ? to->own.bytes : bounds.lowest,
        .ceiling_bytes = bounds.highest,
        .most_bytes = peak,
        .is_guessed = !is_at_point,
        .resident_bytes =
            from->resident + (int64_t)(share * (double)(to->resident - from->resident)),
    };
}

static void enter_track(struct run_tracker *tracker, struct track *track)
{
    track->id = tracker_add_member(tracker, track->member.pid, track->member.parent_pid);
    *tracker_member(tracker, track->id) = track->member;
    tracker_name(tracker, track->id, track->name);
}

/* Each snapshot of any process is a reading of all that are then alive. */
static void sweep(struct run_merge *merge, const struct event *events, size_t count,
                  struct run_tracker *tracker)
{
    struct track **alive = xcalloc(merge->tracks.count, sizeof(struct track *));
    size_t alive_count = 0;
    struct process_reading *readings = xcalloc(merge->tracks.count, sizeof *readings);
    for (const struct event *event = events; event < events + count; event++) {
        struct track *moved = &merge->tracks.items[event->track];
        if (moved->next++ == 0) {
            enter_track(tracker, moved);
            alive[alive_count++] = moved;
        }
        size_t position = 0;
        int64_t resident_ceiling = 0;
        for (size_t i = 0; i < alive_count; i++) {
            readings[i] = read_track(alive[i], event->time_ns, alive[i] == moved);
            position = alive[i] == moved ? i : position;
            resident_ceiling += larger(readings[i].resident_bytes, alive[i]->most_rss_bytes);
        }
        tracker_bound_resident(tracker, sane_bytes(moved->member.peak_rss_bytes), resident_ceiling);
        tracker_observe(tracker, event->time_ns, readings, alive_count);
        if (moved->next == moved->points.count)
            alive[position] = alive[--alive_count];
    }
    free(readings);
    free(alive);
}

struct whole_run *run_merge_result(struct run_merge *merge)
{
    struct track *tracks = merge->tracks.items;
    int64_t started_at_us = INT64_MAX;
    for (size_t i = 0; i < merge->tracks.count; i++)
        if (tracks[i].started_at_us < started_at_us)
            started_at_us = tracks[i].started_at_us;
    ARRAY(struct event) events = {0};
    for (uint32_t i = 0; i < merge->tracks.count; i++) {
        double offset_ns = fmin((double)(tracks[i].started_at_us - started_at_us) * 1e3, MOST_NS);
        for (uint32_t j = 0; j < tracks[i].points.count; j++) {
            tracks[i].points.items[j].time_ns += (int64_t)offset_ns;
            array_push(&events, (struct event){tracks[i].points.items[j].time_ns, i, j});
        }
    }
    struct whole_run *run = NULL;
    if (events.count > 0) {
        struct run_tracker *tracker = tracker_new();
        qsort(events.items, events.count, sizeof *events.items, compare_events);
        sweep(merge, events.items, events.count, tracker);
        run = tracker_result(tracker, TITLES_OF_NOW);
        run->started_at_us = started_at_us;
        run->sampled = merge->is_sampled;
        run->complete = !merge->is_incomplete;
        tracker_free(tracker);
    }
    array_free(&events);
    return run;
}

void run_merge_free(struct run_merge *merge)
{
    for (size_t i = 0; i < merge->tracks.count; i++)
        free_track(&merge->tracks.items[i]);
    array_free(&merge->tracks);
    free(merge);
}
