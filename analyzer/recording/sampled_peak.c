/* The peak of a sampled profile, and the range that holds the true one 95 times in 100, from what
 * preload/count/sampled_peak.h kept. Each end is the better of two bounds, so each of the four may
 * fail once in 80 times. */
#include <math.h>
#include <string.h>

#include "analyzer/model/estimates.h"
#include "analyzer/recording/reader.h"

#define RISK 0.0125

enum {
    MOST_OVERHEAD_BYTES = 32, /* What an allocator adds to a block, apart from a share of it. */
    UNSAMPLED_INTERVALS = 3,  /* More bytes than this rarely go without a sample. */
};

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static double variance_of(const struct profile *profile, const int64_t *site_bytes)
{
    double variance = 0;
    for (size_t i = 0; i < profile->sites.count; i++)
        variance += (double)site_bytes[i] * profile->sites.items[i].grain_bytes;
    return variance;
}

/* By how many standard deviations the highest of all estimates may top the true peak. An estimate
 * gets a fresh chance to be high each time that its samples are replaced. This is Pickands'
 * approximation for the maximum of such a process. */
static double deviations_of_highest(const struct profile *profile, double variance)
{
    double released = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        double bytes = (double)site->measures[MEASURE_ALLOCATED_BYTES] -
                       (double)site->measures[MEASURE_LIVE_BYTES];
        released += fmax(0, bytes) * site->grain_bytes;
    }
    double turnovers = released / fmax(1, variance), z = 2;
    while (erfc(z / M_SQRT2) / 2 + turnovers * z * exp(-z * z / 2) / sqrt(2 * M_PI) > RISK)
        z += 0.05;
    return z;
}

/* The calibrated estimate takes the overhead of blocks that have no sample for bytes. There can be
 * only so many of those: all calls were counted, and so many bytes would have got a sample. */
static int64_t unseen_overhead(const struct profile *profile)
{
    double interval = (double)profile->sampling.interval_bytes;
    double blocks = (double)profile->sampling.allocations, variance = 0;
    for (const struct size_bucket *bucket = profile->sizes; bucket < profile->sizes + SIZE_BUCKETS;
         bucket++) {
        double count = (double)bucket->allocations;
        blocks -= count;
        variance += count * count * interval / fmax(1, (double)bucket->bytes);
    }
    blocks = fmin(blocks + 3 * sqrt(variance), (double)profile->sampling.allocations);
    blocks = fmin(fmax(0, blocks), UNSAMPLED_INTERVALS * interval);
    return (int64_t)(blocks * MOST_OVERHEAD_BYTES + UNSAMPLED_INTERVALS * interval);
}

static int64_t floor_at(const struct rec_peak_bounds *bounds, double deviations)
{
    double deviation = (double)figure(bounds->floor_deviation);
    return (int64_t)fmax(0, (double)figure(bounds->floor) +
                                (REC_FLOOR_DEVIATIONS - deviations) * deviation);
}

/* Large blocks are always recorded, so the heap did hold those of any snapshot. */
static int64_t most_certain_bytes(const struct profile *profile)
{
    int64_t bytes = 0, most = 0;
    for (size_t at = 0; at < profile->snapshots.count; at++) {
        const struct snapshot *snapshot = &profile->snapshots.items[at];
        for (size_t i = 0; i < snapshot->change_count; i++) {
            struct change change = profile->changes.items[snapshot->first_change + i];
            bytes += profile->sites.items[change.site].grain_bytes ? 0 : change.bytes;
        }
        most = larger(most, bytes);
    }
    return most;
}

static struct figure find_range(const struct reader *reader, struct figure seen)
{
    const struct profile *profile = reader->profile;
    const struct rec_header *header = reader->recording->header;
    const struct rec_sampled_peak *peak = &header->sampled_peak;
    if (peak->has_begun) {
        double deviation = (double)figure(peak->plain.floor_deviation);
        double deviations = deviations_of_highest(profile, deviation * deviation);
        seen.value = figure(peak->bytes);
        seen.low = floor_at(&peak->plain, deviations);
        seen.high = figure(peak->plain.ceiling);
        if (!header->live_is_estimated) {
            int64_t slack = figure((int64_t)header->peak_shortfall_bytes);
            seen.low = larger(seen.low, floor_at(&peak->calibrated, deviations) - slack -
                                            unseen_overhead(profile));
            seen.high = smaller(seen.high, figure(peak->calibrated.ceiling) + slack);
        }
    }
    int64_t certain = most_certain_bytes(profile), usable = profile->sampling.usable_peak_bytes;
    if (usable != UNMEASURED)
        seen.high = smaller(seen.high, usable);
    /* A floor above the best estimate is more likely to be the one bound that has failed. */
    seen.high = larger(seen.high, certain);
    seen.value = larger(smaller(seen.value, seen.high), certain);
    seen.low = larger(smaller(seen.low, seen.value), certain);
    return seen;
}

/* Brings the sites' sum to `total`. Each moves in proportion to its variance, which is the best
 * guess at whose error the difference is, and leaves exact sites alone. */
static void calibrate(const struct profile *profile, int64_t *bytes, int64_t sum, int64_t total)
{
    /* A site that reaches 0 leaves the rest of its share to the next round. */
    for (double variance; sum != total && (variance = variance_of(profile, bytes)) > 0;) {
        int64_t sum_before = sum;
        for (size_t i = 0; i < profile->sites.count; i++) {
            double own = (double)bytes[i] * profile->sites.items[i].grain_bytes;
            if (own <= 0)
                continue;
            double share = own < variance ? own / variance : 1;
            int64_t step = larger(llround((double)(total - sum) * share), -bytes[i]);
            bytes[i] += step;
            sum += step;
            variance -= own;
        }
        if (sum == sum_before)
            return;
    }
}

/* A better estimate for the snapshots whose samples add up to `seen`. */
struct correction {
    int64_t seen, bytes;
};

/* Writes the profile's changes anew. The three arrays are by site. */
struct rewriting {
    int64_t *raw, *calibrated, *shown;
    int64_t heap_bytes;
    ARRAY(struct change) changes;
    bool was_calibrated; /* The snapshot before. */
};

static void show(struct rewriting *rewriting, uint32_t site, int64_t bytes)
{
    int64_t step = bytes - rewriting->shown[site];
    if (step)
        array_push(&rewriting->changes, (struct change){site, step});
    rewriting->shown[site] = bytes;
    rewriting->heap_bytes += step;
}

static void rewrite_snapshot(struct rewriting *rewriting, struct profile *profile, size_t at,
                             int64_t total)
{
    struct snapshot *snapshot = &profile->snapshots.items[at];
    size_t first = rewriting->changes.count;
    bool is_calibrated = total != snapshot->heap_bytes;
    int64_t *bytes = is_calibrated ? rewriting->calibrated : rewriting->raw;
    profile_apply_changes(profile, at, rewriting->raw);
    if (is_calibrated) {
        memcpy(bytes, rewriting->raw, profile->sites.count * sizeof *bytes);
        calibrate(profile, bytes, snapshot->heap_bytes, total);
    }
    if (is_calibrated || rewriting->was_calibrated) {
        for (uint32_t site = 0; site < profile->sites.count; site++)
            show(rewriting, site, bytes[site]);
    } else {
        for (size_t i = 0; i < snapshot->change_count; i++) {
            uint32_t site = profile->changes.items[snapshot->first_change + i].site;
            show(rewriting, site, bytes[site]);
        }
    }
    snapshot->heap_bytes = rewriting->heap_bytes;
    snapshot->first_change = first;
    snapshot->change_count = rewriting->changes.count - first;
    rewriting->was_calibrated = is_calibrated;
}

/* No other snapshot may top the corrected peak either: the heap was never above its peak. */
static void calibrate_snapshots(struct profile *profile, struct correction peak,
                                struct correction end)
{
    size_t count = profile->sites.count;
    struct rewriting rewriting = {.raw = xcalloc(count, sizeof(int64_t)),
                                  .calibrated = xcalloc(count, sizeof(int64_t)),
                                  .shown = xcalloc(count, sizeof(int64_t))};
    for (size_t at = 0; at < profile->snapshots.count; at++) {
        int64_t seen = profile->snapshots.items[at].heap_bytes;
        int64_t total = smaller(seen == end.seen ? end.bytes : seen, peak.bytes);
        rewrite_snapshot(&rewriting, profile, at, seen == peak.seen ? peak.bytes : total);
        for (size_t i = 0; profile->snapshots.items[at].peak && i < count; i++)
            profile->sites.items[i].measures[MEASURE_PEAK_BYTES] = rewriting.shown[i];
    }
    for (size_t i = 0; i < count; i++)
        profile->sites.items[i].measures[MEASURE_LIVE_BYTES] = rewriting.shown[i];
    profile->changes.count = 0;
    for (size_t i = 0; i < rewriting.changes.count; i++)
        array_push(&profile->changes, rewriting.changes.items[i]);
    array_free(&rewriting.changes);
    free(rewriting.raw);
    free(rewriting.calibrated);
    free(rewriting.shown);
}

static struct snapshot *highest_snapshot(struct profile *profile)
{
    struct snapshot *highest = profile->snapshots.items;
    for (size_t i = 1; i < profile->snapshots.count; i++)
        if (profile->snapshots.items[i].heap_bytes > highest->heap_bytes)
            highest = &profile->snapshots.items[i];
    return highest;
}

static double variance_at(const struct profile *profile, size_t snapshot)
{
    int64_t *bytes = profile_site_bytes(profile, snapshot);
    double variance = variance_of(profile, bytes);
    free(bytes);
    return variance;
}

static int64_t margin_at(const struct profile *profile, size_t snapshot)
{
    return estimate_margin(variance_at(profile, snapshot),
                           (double)profile->sampling.interval_bytes);
}

/* Cutting the live bytes off at the peak would bias them. So where they are near enough for that,
 * they get the better estimate too. */
static struct correction correct_end(const struct reader *reader, int64_t peak_bytes)
{
    const struct profile *profile = reader->profile;
    size_t last = profile->snapshots.count - 1;
    int64_t seen = profile->snapshots.items[last].heap_bytes, margin = margin_at(profile, last);
    int64_t latest = figure(reader->recording->header->sampled_peak.latest_bytes);
    bool applies = !reader->is_running && latest > 0 && peak_bytes - latest < margin &&
                   llabs(latest - seen) / 3 <= margin;
    return (struct correction){seen, applies ? latest : seen};
}

void read_sampled_peak(struct reader *reader)
{
    struct profile *profile = reader->profile;
    if (!profile_is_sampled(profile))
        return;
    size_t at = profile_peak_snapshot(profile);
    struct snapshot *peak = &profile->snapshots.items[at];
    int64_t margin = margin_at(profile, at);
    struct figure range = find_range(reader, figure_estimate(peak->heap_bytes, margin));
    /* The rows may be of another moment than the header: the process still runs, or one thread
     * overtook another. Chance cannot explain such a gap, so the highest snapshot stands. */
    bool fits = variance_at(profile, at) > 0 ? llabs(range.value - peak->heap_bytes) / 3 <= margin
                                             : range.value == peak->heap_bytes;
    if (!fits) {
        peak->peak = false;
        peak = highest_snapshot(profile);
        peak->peak = peak->detailed = true;
        range.value = peak->heap_bytes;
    }
    calibrate_snapshots(profile, (struct correction){peak->heap_bytes, range.value},
                        correct_end(reader, range.value));
    profile->sampling.peak_low_bytes = smaller(range.low, peak->heap_bytes);
    profile->sampling.peak_high_bytes = larger(range.high, peak->heap_bytes);
}
