#include "analyzer/model/estimates.h"

#include <math.h>
#include <stdio.h>

#define DEVIATIONS 1.96

enum { SHORTEST_USEFUL_INTERVAL = 1024 };

/* A call that is not sampled has no stack, so it is counted even if --ignore-fn would leave it out.
 */
static bool has_exact_calls(const struct profile *profile)
{
    return profile->settings.ignore_fns.count == 0;
}

int64_t profile_total(const struct profile *profile, enum measure measure)
{
    if (!profile_is_sampled(profile) || !has_exact_calls(profile) ||
        profile->totals[measure] == UNMEASURED)
        return profile->totals[measure];
    return measure == MEASURE_ALLOCATIONS       ? profile->sampling.allocations
           : measure == MEASURE_ALLOCATED_BYTES ? profile->sampling.allocated_bytes
                                                : profile->totals[measure];
}

double site_bytes_per_block(const struct site *site)
{
    const int64_t *measures = site->measures;
    bool has_calls = measures[MEASURE_ALLOCATIONS] > 0;
    double bytes = (double)measures[has_calls ? MEASURE_ALLOCATED_BYTES : MEASURE_LIVE_BYTES];
    double blocks = (double)measures[has_calls ? MEASURE_ALLOCATIONS : MEASURE_LIVE_BLOCKS];
    return fmax(1, bytes / fmax(1, blocks));
}

/* A Massif file has no sizes, so its blocks are taken to be small. */
double site_grain(const struct profile *profile, const struct site *site)
{
    return profile->massif_source ? (double)profile->sampling.interval_bytes : site->grain_bytes;
}

double site_grain_at(const struct site *site, int64_t interval_bytes)
{
    double size = site_bytes_per_block(site);
    return size / expm1(fmin(size / (double)interval_bytes, 40));
}

/* The score interval of a Poisson count, on its wider side. */
int64_t estimate_margin(double variance, double unseen)
{
    double shift = DEVIATIONS * DEVIATIONS * unseen / 2;
    return (int64_t)fmin(ceil(shift + sqrt(DEVIATIONS * DEVIATIONS * variance + shift * shift)),
                         0x1p60);
}

int64_t margin_among(int64_t margin, size_t count)
{
    double deviations = sqrt(DEVIATIONS * DEVIATIONS + 2 * log(fmax(1, (double)count)));
    return (int64_t)fmin((double)margin * deviations / DEVIATIONS, 0x1p60);
}

/* Older profiles took the peak where the allocator's sizes were highest, which is the wrong moment
 * if the mix of sizes changes. So only that total, or the highest snapshot, bounds it from above.
 */
static struct figure older_peak_figure(const struct profile *profile, int64_t peak)
{
    double variance = 0, interval = (double)profile->sampling.interval_bytes;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        variance += (double)site->measures[MEASURE_PEAK_BYTES] * site_grain(profile, site);
    }
    struct figure figure = figure_estimate(peak, estimate_margin(variance, interval));
    int64_t high = profile->sampling.usable_peak_bytes;
    for (size_t i = 0;
         profile->sampling.usable_peak_bytes == UNMEASURED && i < profile->snapshots.count; i++)
        if (profile->snapshots.items[i].heap_bytes + figure.margin > high)
            high = profile->snapshots.items[i].heap_bytes + figure.margin;
    figure_widen(&figure, figure.low, high, CAUSE_SAMPLING);
    figure_cap(&figure, high);
    return figure;
}

struct figure profile_peak_figure(const struct profile *profile)
{
    const struct sampling *sampling = &profile->sampling;
    int64_t peak = profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes;
    struct figure figure = figure_exact(peak);
    if (!profile_is_sampled(profile))
        return figure;
    if (sampling->peak_low_bytes == UNMEASURED || sampling->peak_high_bytes == UNMEASURED)
        figure = older_peak_figure(profile, peak);
    else
        figure_widen(&figure, sampling->peak_low_bytes, sampling->peak_high_bytes, CAUSE_SAMPLING);
    figure.margin = figure.high - peak > peak - figure.low ? figure.high - peak : peak - figure.low;
    return figure;
}

int64_t profile_peak_margin(const struct profile *profile)
{
    return profile_peak_figure(profile).margin;
}

int64_t interval_for_margin(int64_t interval_bytes, int64_t margin, int64_t wanted)
{
    double ratio = fmin((double)wanted / fmax(1, (double)margin), 1);
    /* What is wanted was itself judged from a noisy estimate, so the margin is at least quartered.
     */
    double interval = (double)interval_bytes * fmin(ratio * ratio, 1.0 / 16);
    return interval < SHORTEST_USEFUL_INTERVAL ? 0 : INT64_C(1) << (int)log2(interval);
}

struct short_text sample_option_text(int64_t interval_bytes)
{
    struct short_text result = {"no"};
    if (interval_bytes > 0)
        snprintf(result.text, sizeof result.text, "%lldKiB", (long long)(interval_bytes >> 10));
    return result;
}

char *estimate_text(const struct profile *profile)
{
    if (!profile_is_sampled(profile))
        return NULL;
    struct figure peak = profile_peak_figure(profile);
    return xasprintf(
        "sampled every %s (%s sample%s), so heap figures are estimates: the peak is %s, and "
        "between %s and %s 95 times in 100%s",
        text_bytes(profile->sampling.interval_bytes).text,
        text_count(profile->sampling.samples).text, profile->sampling.samples == 1 ? "" : "s",
        text_bytes(peak.value).text, text_bytes(peak.low).text, text_bytes(peak.high).text,
        profile->totals[MEASURE_ALLOCATIONS] == UNMEASURED || !has_exact_calls(profile)
            ? ""
            : "; the totals of calls and bytes allocated are exact");
}
