#include "analyzer/analysis/bounds.h"

#include <math.h>

#include "analyzer/model/estimates.h"
#include "analyzer/model/python_frames.h"

/* The warnings that put figures of the heap in doubt, and in which directions. */
static const struct {
    const char *code;
    enum cause cause;
    bool may_be_lower, may_be_higher;
} doubts[] = {
    {"unknown_frees", CAUSE_UNSEEN_BLOCKS, false, true},
    {"skipped_calls", CAUSE_UNSEEN_BLOCKS, false, true},
    {PYTHON_UNSUPPORTED, CAUSE_UNSEEN_BLOCKS, false, true},
    {"unseen_frees", CAUSE_UNSEEN_FREES, true, false},
    {"ignore_fn_unapplied", CAUSE_INCOMPLETE, true, false},
};

static void add_doubts(struct figure *figure, const struct profile *profile, enum metric metric)
{
    /* What was seen of these did happen. What was live when the record ends may be freed later. */
    bool only_rises = metric == METRIC_PEAK || metric == METRIC_CALLS || metric == METRIC_ALLOCATED;
    if (!profile->complete)
        figure_widen(figure, only_rises ? figure->low : 0, UNBOUNDED, CAUSE_INCOMPLETE);
    for (size_t i = 0; i < sizeof doubts / sizeof *doubts; i++) {
        bool is_moot = doubts[i].cause == CAUSE_UNSEEN_FREES && metric == METRIC_CALLS;
        if (!is_moot && profile_warning(profile, doubts[i].code))
            figure_widen(figure, doubts[i].may_be_lower ? 0 : figure->low,
                         doubts[i].may_be_higher ? UNBOUNDED : figure->high, doubts[i].cause);
    }
}

/* A sample of s bytes stands for about interval / s blocks. Sites do not tell their smallest
 * sizes, so the profile's smallest serves, and blocks of one byte may have gone without a sample.
 */
static struct figure sampled_calls(const struct blame *blame, const struct weights *weights)
{
    const struct profile *profile = blame->profile;
    double interval = (double)profile->sampling.interval_bytes, estimated = 0;
    int64_t at_most = profile_total(profile, MEASURE_ALLOCATIONS);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (site->grain_bytes > 0)
            estimated += (double)weights->values[i];
        else if (!blame->included[i])
            at_most -= site->measures[MEASURE_ALLOCATIONS];
    }
    int bucket = 1;
    while (bucket < SIZE_BUCKETS - 1 && profile->sizes[bucket].allocations == 0)
        bucket++;
    double weight = interval / ldexp(1, bucket - 1), variance = estimated * weight;
    struct figure figure = figure_estimate(weights->total, estimate_margin(variance, weight));
    figure_widen(&figure, figure.low, figure.value + estimate_margin(variance, interval),
                 CAUSE_SAMPLING);
    figure_cap(&figure, at_most);
    return figure;
}

/* An inspection gives a type to some of a stack's blocks. The rest may have had it too. */
static void allow_for_unknown_types(struct figure *figure, const struct blame *blame,
                                    enum metric metric)
{
    const struct profile *profile = blame->profile;
    if (!profile->inspection || !blame->filtered)
        return;
    struct id_map selected = {0};
    for (size_t i = 0; i < profile->sites.count; i++)
        if (blame->included[i] && profile->sites.items[i].type)
            id_map_intern(&selected,
                          id_pair(profile->sites.items[i].stack, profile->sites.items[i].thread),
                          0);
    enum measure measure = metric == METRIC_PEAK || metric >= METRIC_GROWTH
                               ? MEASURE_ALLOCATED_BYTES
                               : metric_measures[metric];
    int64_t more = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (!blame->included[i] && !site->type &&
            id_map_get(&selected, id_pair(site->stack, site->thread)) != NO_ID)
            more += site->measures[measure];
    }
    if (more > 0 && figure->high != UNBOUNDED)
        figure_widen(figure, figure->low, figure->high + more, CAUSE_UNKNOWN_TYPES);
    id_map_free(&selected);
}

struct figure bounds_of_weights(const struct blame *blame, const struct weights *weights)
{
    const struct profile *profile = blame->profile;
    struct figure peak = profile_peak_figure(profile);
    bool is_the_peak = weights->metric == METRIC_PEAK && !blame->filtered;
    struct figure figure =
        is_the_peak ? peak
                    : figure_estimate(weights->total > 0 ? weights->total : 0, weights->margin);
    if (weights->metric == METRIC_CALLS && weights->margin != UNMEASURED)
        figure = sampled_calls(blame, weights);
    allow_for_unknown_types(&figure, blame, weights->metric);
    if (weights->metric == METRIC_PEAK || weights->metric == METRIC_LIVE)
        figure_cap(&figure, peak.high);
    add_doubts(&figure, profile, weights->metric);
    return figure;
}

struct figure bounds_of_region(const struct profile *profile, struct figure figure,
                               enum metric metric)
{
    add_doubts(&figure, profile, metric);
    if (profile_warning(profile, "deep_regions"))
        figure_widen(&figure, figure.low, UNBOUNDED, CAUSE_DEEP_REGIONS);
    return figure;
}

struct figure bounds_of_losses(const struct profile *profile, int64_t found)
{
    struct figure figure = figure_exact(found);
    if (!profile->inspection)
        figure_widen(&figure, 0, UNBOUNDED, CAUSE_NO_LEAK_VERDICT);
    if (profile_warning(profile, "lost_children"))
        figure_widen(&figure, figure.low, UNBOUNDED, CAUSE_UNSEEN_PROCESS);
    add_doubts(&figure, profile, METRIC_LOST);
    return figure;
}

struct figure bounds_of_rss(const struct profile *profile)
{
    struct figure figure = figure_exact(profile->peak_rss_bytes);
    /* The kernel's high-water mark dies with the process, and a death often comes in a spike. */
    if (profile->peak_rss_high_bytes != UNMEASURED)
        figure_widen(&figure, figure.low, profile->peak_rss_high_bytes, CAUSE_NO_LAST_READING);
    else if (profile->ended.how == ENDED_UNKNOWN || profile->ended.how == ENDED_SIGNAL)
        figure_widen(&figure, figure.low, UNBOUNDED, CAUSE_NO_LAST_READING);
    if (!profile->complete)
        figure_widen(&figure, figure.low, UNBOUNDED, CAUSE_INCOMPLETE);
    return figure;
}

/* A selection's own peak. It is at least what any snapshot shows, and at least one block. Between
 * two snapshots, a site can leave the span of its two values only by allocations that no snapshot
 * shows, so those bound it from above. */

/* True if a site gains bytes only by the allocations that it counts. Pieces of pools and parts of
 * mappings move between sites without any. */
static bool counts_all_gains(const struct profile *profile)
{
    return profile->totals[MEASURE_ALLOCATED_BYTES] != UNMEASURED && profile->pools.count == 0 &&
           !profile->settings.pages_as_heap;
}

/* Sites with a single allocation tell its size, so the selection's blocks are among the rest. */
static int64_t largest_selected_block(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    struct size_bucket sizes[SIZE_BUCKETS];
    for (int i = 0; i < SIZE_BUCKETS; i++)
        sizes[i] = profile->sizes[i];
    for (size_t i = 0; i < profile->sites.count; i++) {
        const int64_t *measures = profile->sites.items[i].measures;
        int64_t bytes = measures[MEASURE_ALLOCATED_BYTES];
        if (blame->included[i] || measures[MEASURE_ALLOCATIONS] != 1 || bytes <= 0)
            continue;
        struct size_bucket *bucket = &sizes[64 - __builtin_clzll((uint64_t)bytes)];
        *bucket = (struct size_bucket){bucket->allocations - 1, bucket->bytes - bytes};
    }
    for (int i = SIZE_BUCKETS - 1; i > 0; i--) {
        double least = ldexp(1, i - 1), others = (double)(sizes[i].allocations - 1) * least;
        if (sizes[i].allocations > 0)
            return (int64_t)fmin(fmin((double)sizes[i].bytes - others, 2 * least - 1), 0x1p62);
    }
    return UNBOUNDED;
}

/* By site: how far it can have strayed between two snapshots. The caller frees it. */
static int64_t *find_leeways(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    int64_t *leeways = xcalloc(profile->sites.count, sizeof *leeways);
    for (size_t i = 0; i < profile->sites.count; i++)
        leeways[i] = profile->sites.items[i].measures[MEASURE_ALLOCATED_BYTES];
    for (size_t i = profile->snapshots.items[0].change_count; i < profile->changes.count; i++) {
        struct change change = profile->changes.items[i];
        if (change.bytes > 0)
            leeways[change.site] -=
                change.bytes < leeways[change.site] ? change.bytes : leeways[change.site];
    }
    /* A thread has only one temporary block at a time. */
    double largest = (double)largest_selected_block(blame);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const int64_t *measures = profile->sites.items[i].measures;
        double most =
            largest * ((double)(measures[MEASURE_ALLOCATIONS] - measures[MEASURE_TEMPORARY]) + 1);
        if (blame->included[i] && most > 0 && most < (double)leeways[i])
            leeways[i] = (int64_t)most;
    }
    return leeways;
}

static int64_t above_zero(int64_t value)
{
    return value > 0 ? value : 0;
}

/* For an exact profile that counts all gains. */
static int64_t highest_possible(const struct blame *blame, int64_t process_peak)
{
    const struct profile *profile = blame->profile;
    int64_t *leeways = find_leeways(blame);
    int64_t *bytes = xcalloc(profile->sites.count, sizeof *bytes);
    int64_t selected_most = 0, others_least = 0, highest = 0;
    for (size_t i = 0; i < profile->sites.count; i++)
        selected_most += blame->included[i] ? leeways[i] : 0;
    for (size_t at = 0; at < profile->snapshots.count; at++) {
        const struct snapshot *snapshot = &profile->snapshots.items[at];
        int64_t most = selected_most, least = others_least; /* Since the snapshot before. */
        for (size_t i = 0; i < snapshot->change_count; i++) {
            struct change change = profile->changes.items[snapshot->first_change + i];
            int64_t spare = bytes[change.site] - leeways[change.site];
            int64_t step = above_zero(spare + change.bytes) - above_zero(spare);
            bytes[change.site] += change.bytes;
            if (blame->included[change.site]) {
                selected_most += change.bytes;
                most += above_zero(change.bytes);
            } else {
                others_least += step;
                least -= above_zero(-step);
            }
        }
        most = most < process_peak - least ? most : process_peak - least;
        highest = most > highest ? most : highest;
    }
    free(bytes);
    free(leeways);
    return highest;
}

/* All that the selection inherited and allocated, at the top of its margin. */
static int64_t sampled_supply(const struct blame *blame)
{
    int64_t *values = profile_site_bytes(blame->profile, 0);
    for (size_t i = 0; i < blame->profile->sites.count; i++)
        values[i] += blame->profile->sites.items[i].measures[MEASURE_ALLOCATED_BYTES];
    struct weights supply = weights_adopt(blame, METRIC_ALLOCATED, values);
    weights_free(&supply);
    return figure_estimate(supply.total, supply.margin).high;
}

static size_t fullest_snapshot(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    size_t fullest = 0;
    int64_t bytes = 0, most = 0;
    for (size_t at = 0; at < profile->snapshots.count; at++) {
        const struct snapshot *snapshot = &profile->snapshots.items[at];
        for (size_t i = 0; i < snapshot->change_count; i++) {
            struct change change = profile->changes.items[snapshot->first_change + i];
            bytes += blame->included[change.site] ? change.bytes : 0;
        }
        fullest = bytes > most ? at : fullest;
        most = bytes > most ? bytes : most;
    }
    return fullest;
}

/* The selected site whose blocks are largest in the mean; or NO_ID. */
static uint32_t find_largest_blocks(const struct blame *blame, int64_t *size)
{
    uint32_t largest = NO_ID;
    *size = 0;
    for (uint32_t i = 0; i < blame->profile->sites.count; i++) {
        const struct site *site = &blame->profile->sites.items[i];
        int64_t blocks = site->measures[MEASURE_ALLOCATIONS];
        /* A sample's count of blocks is rounded, so only exact sites tell a size. */
        if (!blame->included[i] || blocks <= 0 || site->grain_bytes > 0 ||
            site->measures[MEASURE_ALLOCATED_BYTES] / blocks <= *size)
            continue;
        *size = site->measures[MEASURE_ALLOCATED_BYTES] / blocks;
        largest = i;
    }
    return largest;
}

struct figure bounds_of_selected_peak(const struct blame *blame, struct weights *weights)
{
    const struct profile *profile = blame->profile;
    *weights =
        weights_adopt(blame, METRIC_PEAK, profile_site_bytes(profile, fullest_snapshot(blame)));
    /* The sites that an inspection splits off by type are in no snapshot. */
    if (profile->inspection) {
        struct weights at_end = weights_of_measure(blame, METRIC_PEAK, MEASURE_LIVE_BYTES);
        bool is_more = at_end.total > weights->total;
        weights_free(is_more ? weights : &at_end);
        *weights = is_more ? at_end : *weights;
    }
    struct figure figure = figure_estimate(weights->total, weights->margin);
    if (profile_is_sampled(profile)) {
        /* This is the highest of many estimates, each of which had its chance to be too high. */
        int64_t margin = margin_among(weights->margin, profile->snapshots.count);
        figure_widen(&figure, above_zero(figure.value - margin), figure.high, CAUSE_SAMPLING);
    }
    int64_t size = 0;
    uint32_t site = counts_all_gains(profile) ? find_largest_blocks(blame, &size) : NO_ID;
    if (size > figure.value) {
        int64_t *values = xcalloc(profile->sites.count, sizeof *values);
        values[site] = size;
        weights_free(weights);
        *weights = weights_adopt(blame, METRIC_PEAK, values);
        figure = figure_estimate(size, weights->margin);
    }
    figure.low = size > figure.low ? size : figure.low;

    int64_t high = profile_peak_figure(profile).high;
    if (counts_all_gains(profile)) {
        int64_t own =
            profile_is_sampled(profile) ? sampled_supply(blame) : highest_possible(blame, high);
        high = own < high ? own : high;
    }
    figure_widen(&figure, figure.low, high, CAUSE_BETWEEN_SNAPSHOTS);
    figure_cap(&figure, high);
    allow_for_unknown_types(&figure, blame, METRIC_PEAK);
    add_doubts(&figure, profile, METRIC_PEAK);
    return figure;
}
