#include "analyzer/recording/reader.h"

#include <string.h>

#include "analyzer/model/estimates.h"
#include "common/epochs.h"
#include "common/system_call.h"

enum { SHORTEST_IDLE_NS = 2000000 };

struct totals {
    int64_t heap, sums[REC_SUMS];
};

static void add_span(const struct span *span, void *context)
{
    struct totals *from = (struct totals *)context + span->from;
    struct totals *to = (struct totals *)context + span->to;
    for (int i = 0; i < (span->site == NO_ID ? REC_SUMS : 1); i++) {
        int64_t *rise = span->site == NO_ID ? &from->sums[i] : &from->heap;
        int64_t *fall = span->site == NO_ID ? &to->sums[i] : &to->heap;
        *rise = wrapping_sum(*rise, span->values[i]);
        *fall = (int64_t)((uint64_t)*fall - (uint64_t)span->values[i]);
    }
}

/* Indexed by moment. The caller frees it. */
static struct totals *sum_moments(const struct reader *reader)
{
    struct totals *totals = xcalloc(reader->last_moment + 2, sizeof *totals);
    spans_visit(reader, add_span, totals);
    for (uint32_t moment = 1; moment <= reader->last_moment; moment++) {
        struct totals *now = &totals[moment];
        now->heap = wrapping_sum(now->heap, now[-1].heap);
        for (int i = 0; i < REC_SUMS; i++)
            now->sums[i] = wrapping_sum(now->sums[i], now[-1].sums[i]);
    }
    return totals;
}

static void set_totals(const struct reader *reader, struct snapshot *snapshot,
                       const struct totals *totals)
{
    snapshot->heap_bytes = figure(totals->heap);
    snapshot->blocks =
        figure(figure(reader->inherited_blocks) + figure(totals->sums[REC_ALLOCATIONS]) -
               figure(totals->sums[REC_FREES]));
    snapshot->extra_bytes = figure(
        wrapping_sum(reader->recording->header->inherited_extra_bytes, totals->sums[REC_EXTRA]));
    snapshot->time_bytes = figure(totals->sums[REC_TIME]);
}

static void set_gauges(struct snapshot *snapshot, const struct rec_gauges *read)
{
    const struct {
        uint64_t value, witness; /* Gauges are read in groups, and one of each group is never 0 once
                                    that has been read. */
    } gauges[GAUGE_COUNT] = {
        [GAUGE_RSS] = {read->rss_anonymous + read->rss_file, read->address_space},
        [GAUGE_RSS_ANONYMOUS] = {read->rss_anonymous, read->address_space},
        [GAUGE_RSS_FILE] = {read->rss_file, read->address_space},
        [GAUGE_RSS_SHARED] = {read->rss_shared, read->address_space},
        [GAUGE_ADDRESS_SPACE] = {read->address_space, read->address_space},
        [GAUGE_OWN_RSS] = {read->own_rss, read->address_space},
        [GAUGE_OWN_ADDRESS_SPACE] = {read->own_address_space, read->address_space},
        [GAUGE_ALLOCATOR_ALLOCATED] = {read->allocated, read->resident},
        [GAUGE_ALLOCATOR_ACTIVE] = {read->active, read->resident},
        [GAUGE_ALLOCATOR_RESIDENT] = {read->resident, read->resident},
        [GAUGE_ALLOCATOR_RETAINED] = {read->retained, read->resident},
        [GAUGE_ALLOCATOR_BRK] = {read->brk, read->brk},
        [GAUGE_ALLOCATOR_KEPT] = {read->arenas_kept, read->arenas_kept},
    };
    for (int i = 0; i < GAUGE_COUNT; i++)
        snapshot->gauges[i] = gauges[i].witness ? figure((int64_t)gauges[i].value) : UNMEASURED;
    snapshot->stacks_bytes = figure((int64_t)read->stacks);
}

static void append(struct candidates *candidates, struct candidate candidate)
{
    struct snapshot *snapshot = &candidate.snapshot;
    if (candidates->list.count > 0) {
        /* Threads close epochs in one order, and may have read the clock in another. */
        const struct snapshot *last = &candidates->list.items[candidates->list.count - 1].snapshot;
        snapshot->time_ns = snapshot->time_ns > last->time_ns ? snapshot->time_ns : last->time_ns;
        if (snapshot->time_bytes < last->time_bytes)
            snapshot->time_bytes = last->time_bytes;
    }
    array_push(&candidates->list, candidate);
}

/* 0 if nothing is known. The level counts from the fork; under --sample it is in other terms. */
static int64_t highest_in(const struct reader *reader, const struct rec_epoch *epoch)
{
    if (epoch->highest_live_bytes <= 0 || profile_is_sampled(reader->profile))
        return 0;
    return figure(figure(epoch->highest_live_bytes) + figure(reader->profile->inherited_bytes));
}

static void add_moment(const struct reader *reader, struct candidates *candidates, uint32_t moment,
                       const struct totals *totals, const struct rec_epoch *epoch)
{
    struct candidate candidate = {.snapshot = {.has_sites = true}, .moment = moment};
    struct snapshot *snapshot = &candidate.snapshot;
    set_totals(reader, snapshot, &totals[moment]);
    set_gauges(snapshot, &epoch->gauges);
    snapshot->highest_bytes = highest_in(reader, epoch);
    /* With no launcher, nothing is recorded while a program idles. The state lasted all that time.
     */
    int64_t time = figure((int64_t)epoch->time_ns), quiet = figure((int64_t)epoch->quiet_since_ns);
    if (moment > 0 && quiet + SHORTEST_IDLE_NS < time &&
        quiet + SHORTEST_IDLE_NS >
            candidates->list.items[candidates->list.count - 1].snapshot.time_ns) {
        snapshot->time_ns = quiet;
        append(candidates, candidate);
        snapshot->highest_bytes = 0;
    }
    const struct rec_record *label = recording_record(reader->recording, epoch->label);
    if (label && label->kind == REC_TEXT)
        snapshot->label = profile_text(reader->profile, ((const struct rec_text *)label)->text);
    snapshot->time_ns = time;
    candidate.is_at_run_peak = moment == candidates->run_peak_moment && moment > 0;
    append(candidates, candidate);
}

static uint64_t end_time(const struct reader *reader)
{
    const struct rec_header *header = reader->recording->header;
    if (header->stop != REC_NOT_STOPPED)
        return header->busy_at_ns;
    if (rec_has_ended(header))
        return rec_ending(header).time_ns;
    if (reader->is_running)
        return monotonic_ns() - header->start_ns;
    return header->busy_at_ns > header->monitor_seen_ns ? header->busy_at_ns
                                                        : header->monitor_seen_ns;
}

static struct totals totals_at_peak(const struct reader *reader)
{
    struct totals totals = {0};
    for (size_t i = 0; i < reader->profile->sites.count; i++)
        totals.heap = figure(totals.heap +
                             figure(reader->profile->sites.items[i].measures[MEASURE_PEAK_BYTES]));
    for (size_t i = 0; i < reader->totals.count; i++)
        for (int sum = 0; sum < REC_SUMS; sum++)
            totals.sums[sum] = wrapping_sum(totals.sums[sum], reader->totals.items[i].at_peak[sum]);
    return totals;
}

/* The hot path reads no clock, so the peak's time in ns is placed between its neighbours' by bytes.
 */
static void insert_peak(const struct reader *reader, struct candidates *candidates,
                        const struct totals *totals)
{
    size_t after = 1;
    while (after < candidates->list.count - 1 &&
           candidates->list.items[after].snapshot.time_bytes < totals->sums[REC_TIME])
        after++;
    const struct snapshot earlier = candidates->list.items[after - 1].snapshot;
    struct candidate peak = {.snapshot = candidates->list.items[after].snapshot, .moment = NO_ID};
    const struct snapshot later = peak.snapshot;
    set_totals(reader, &peak.snapshot, totals);
    peak.snapshot.peak = true;
    peak.snapshot.label = NULL;
    int64_t *bytes = &peak.snapshot.time_bytes;
    *bytes = *bytes < earlier.time_bytes ? earlier.time_bytes
             : *bytes > later.time_bytes ? later.time_bytes
                                         : *bytes;
    if (*bytes < later.time_bytes) {
        double share =
            (double)(*bytes - earlier.time_bytes) / (double)(later.time_bytes - earlier.time_bytes);
        int64_t time =
            earlier.time_ns + (int64_t)(share * (double)(later.time_ns - earlier.time_ns));
        peak.snapshot.time_ns = time < later.time_ns ? time : later.time_ns;
    }
    array_push(&candidates->list, peak);
    struct candidate *place = &candidates->list.items[after];
    memmove(place + 1, place, (candidates->list.count - 1 - after) * sizeof *place);
    *place = peak;
}

/* A snapshot can be as high as the saved peak: when it is the same instant, or within the threads'
 * slack. The first of the highest is the peak. */
static void place_peak(const struct reader *reader, struct candidates *candidates)
{
    struct snapshot *highest = &candidates->list.items[0].snapshot;
    for (size_t i = 1; i < candidates->list.count; i++)
        if (candidates->list.items[i].snapshot.heap_bytes > highest->heap_bytes)
            highest = &candidates->list.items[i].snapshot;
    struct totals saved = totals_at_peak(reader);
    bool is_sooner =
        saved.heap == highest->heap_bytes && saved.sums[REC_TIME] < highest->time_bytes;
    /* Taking a piece from a pool does not change the total, so with pools the recorder has chosen
     * among equal moments. */
    bool is_fullest = saved.heap == highest->heap_bytes && reader->profile->pools.count > 0;
    /* The highest of many estimates overstates the peak. The one at the level's peak does not. */
    bool is_by_level =
        profile_is_sampled(reader->profile) && !reader->recording->header->live_is_estimated;
    if (reader->peak_is_whole &&
        (is_by_level || saved.heap > highest->heap_bytes || is_sooner || is_fullest)) {
        insert_peak(reader, candidates, &saved);
        return;
    }
    highest->peak = true;
    int64_t mark = figure(reader->high_water.high) + reader->profile->inherited_bytes;
    if (!reader->peak_is_whole && mark > highest->heap_bytes)
        reader->profile->peak_shortfall_bytes += mark - highest->heap_bytes;
}

/* The epoch that follows the peak may have closed after its blocks had left memory. */
static void set_gauges_of_peak(const struct reader *reader, struct candidates *candidates)
{
    const struct rec_header *header = reader->recording->header;
    int64_t live = figure(header->live_bytes), high = figure(reader->high_water.high);
    high = live > high ? live : high;
    if (!header->peak_gauges.address_space ||
        header->peak_gauges_live_bytes < high - high / REC_NEAR_PEAK_FRACTION)
        return;
    for (size_t i = 0; i + 1 < candidates->list.count; i++) {
        struct snapshot *snapshot = &candidates->list.items[i].snapshot, read;
        set_gauges(&read, &header->peak_gauges);
        if (snapshot->peak && read.gauges[GAUGE_RSS] > snapshot->gauges[GAUGE_RSS])
            memcpy(snapshot->gauges, read.gauges, sizeof read.gauges);
    }
}

/* With threads, the level is only as exact as the peak, and no chart may top that. */
static void keep_below_peak(struct candidates *candidates)
{
    int64_t peak_bytes = 0;
    for (size_t i = 0; i < candidates->list.count; i++)
        if (candidates->list.items[i].snapshot.peak)
            peak_bytes = candidates->list.items[i].snapshot.heap_bytes;
    for (size_t i = 0; i < candidates->list.count; i++)
        if (candidates->list.items[i].snapshot.highest_bytes > peak_bytes)
            candidates->list.items[i].snapshot.highest_bytes = peak_bytes;
}

static struct candidates timeline_candidates(const struct reader *reader)
{
    const struct recording *recording = reader->recording;
    struct totals *totals = sum_moments(reader);
    struct candidates candidates = {0};
    for (uint32_t moment = 1; moment < reader->last_moment; moment++)
        if (recording->epochs[moment - 1].label == EPOCH_AT_RUN_PEAK)
            candidates.run_peak_moment = moment;
    add_moment(reader, &candidates, 0, totals, &(struct rec_epoch){0});
    for (uint32_t moment = 1; moment < reader->last_moment; moment++)
        if (recording->epochs[moment - 1].time_ns)
            add_moment(reader, &candidates, moment, totals, &recording->epochs[moment - 1]);
    struct rec_epoch end = {.time_ns = end_time(reader),
                            .quiet_since_ns = recording->header->busy_at_ns,
                            .highest_live_bytes = recording->header->highest_live_bytes,
                            .gauges = recording->header->latest};
    add_moment(reader, &candidates, reader->last_moment, totals, &end);
    free(totals);
    place_peak(reader, &candidates);
    set_gauges_of_peak(reader, &candidates);
    keep_below_peak(&candidates);
    return candidates;
}

/* The kept snapshots, each with the changes to every site since the one before. */

enum { SHORT_RUN_NS = 100000000 };

struct bucket {
    ARRAY(struct change) changes;
};

struct history {
    struct profile *profile;
    uint32_t *first_kept; /* By moment: the first kept snapshot at or after it. */
    struct bucket *buckets;
    size_t count;
    /* By site. A process caught in mid-call can leave a site below zero, which is not shown. */
    struct site_level {
        int64_t summed, shown;
    } * levels;
    int64_t heap_bytes;
};

static void sort_span(const struct span *span, void *context)
{
    struct history *history = context;
    uint32_t first = history->first_kept[span->from], after = history->first_kept[span->to];
    if (span->site == NO_ID || first == after)
        return;
    array_push(&history->buckets[first].changes, (struct change){span->site, span->values[0]});
    if (after < history->count)
        array_push(&history->buckets[after].changes,
                   (struct change){span->site, (int64_t) - (uint64_t)span->values[0]});
}

static void show(struct history *history, uint32_t site, int64_t bytes)
{
    int64_t *shown = &history->levels[site].shown;
    int64_t others = history->heap_bytes - *shown;
    bytes = figure(others + figure(bytes)) - others;
    if (bytes != *shown)
        array_push(&history->profile->changes, (struct change){site, bytes - *shown});
    history->heap_bytes = others + bytes;
    *shown = bytes;
}

static void add_snapshot(struct history *history, const struct candidate *candidate,
                         const struct bucket *bucket, bool follows_true_peak)
{
    struct profile *profile = history->profile;
    struct snapshot snapshot = candidate->snapshot;
    snapshot.first_change = profile->changes.count;
    for (size_t i = 0; i < bucket->changes.count; i++) {
        int64_t *summed = &history->levels[bucket->changes.items[i].site].summed;
        *summed = wrapping_sum(*summed, bucket->changes.items[i].bytes);
    }
    if (candidate->moment == NO_ID) {
        for (uint32_t site = 0; site < profile->sites.count; site++)
            show(history, site, profile->sites.items[site].measures[MEASURE_PEAK_BYTES]);
    } else {
        size_t count = follows_true_peak ? profile->sites.count : bucket->changes.count;
        for (size_t i = 0; i < count; i++) {
            uint32_t site = follows_true_peak ? (uint32_t)i : bucket->changes.items[i].site;
            show(history, site, history->levels[site].summed);
        }
    }
    for (size_t site = 0; snapshot.peak && site < profile->sites.count; site++)
        profile->sites.items[site].measures[MEASURE_PEAK_BYTES] = history->levels[site].shown;
    snapshot.change_count = profile->changes.count - snapshot.first_change;
    snapshot.heap_bytes = history->heap_bytes;
    array_push(&profile->snapshots, snapshot);
}

static enum time_unit choose_unit(enum run_time_unit wanted, int64_t duration_ns)
{
    bool by_clock =
        wanted == RUN_TIME_MS || (wanted == RUN_TIME_AUTO && duration_ns >= SHORT_RUN_NS);
    return by_clock ? TIME_MS : TIME_BYTES;
}

void read_history(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const struct run_options *options = &reader->recording->plan->options;
    struct candidates kept = timeline_candidates(reader);
    profile->settings.time_unit =
        choose_unit(options->time_unit, kept.list.items[kept.list.count - 1].snapshot.time_ns);
    thin_candidates(&kept, profile->settings.time_unit, (size_t)options->max_snapshots);
    mark_detailed(&kept, options->detailed_freq);

    struct history history = {.profile = profile, .count = kept.list.count};
    history.first_kept = xcalloc(reader->last_moment + 2, sizeof *history.first_kept);
    history.buckets = xcalloc(history.count, sizeof *history.buckets);
    history.levels = xcalloc(profile->sites.count, sizeof *history.levels);
    for (uint32_t moment = 0, next = 0; moment <= reader->last_moment + 1; moment++) {
        while (next < history.count &&
               (kept.list.items[next].moment < moment || kept.list.items[next].moment == NO_ID))
            next++;
        history.first_kept[moment] = next;
    }
    spans_visit(reader, sort_span, &history);
    for (size_t i = 0; i < history.count; i++) {
        add_snapshot(&history, &kept.list.items[i], &history.buckets[i],
                     i > 0 && kept.list.items[i - 1].moment == NO_ID);
        array_free(&history.buckets[i].changes);
    }
    for (size_t site = 0; site < profile->sites.count; site++)
        profile->sites.items[site].measures[MEASURE_LIVE_BYTES] = history.levels[site].shown;
    read_mapped_history(reader, history.first_kept);
    free(history.first_kept);
    free(history.buckets);
    free(history.levels);
    array_free(&kept.list);
    read_sampled_peak(reader);
}
