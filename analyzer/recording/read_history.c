/* The kept snapshots, each with the changes to every site since the one before. */
#include "analyzer/recording/spans.h"
#include "analyzer/recording/timeline.h"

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
    free(history.first_kept);
    free(history.buckets);
    free(history.levels);
    array_free(&kept.list);
}
