#include "analyzer/analysis/weights.h"

#include <inttypes.h>
#include <math.h>

#include "analyzer/model/estimates.h"
#include "analyzer/model/growth.h"

const struct metric_info metric_infos[METRIC_COUNT] = {
    [METRIC_PEAK] = {"peak", "At the peak", "bytes at the peak", UNIT_BYTES},
    [METRIC_LIVE] = {"live", "Live at exit", "bytes live at exit", UNIT_BYTES},
    [METRIC_ALLOCATED] = {"allocated", "Bytes allocated", "bytes allocated", UNIT_BYTES},
    [METRIC_CALLS] = {"calls", "Allocation calls", "allocation calls", UNIT_COUNT},
    [METRIC_TEMPORARY] = {"temporary", "Temporary blocks", "temporary blocks", UNIT_COUNT},
    [METRIC_GROWTH] = {"growth", "Growth", "steady growth", UNIT_BYTES_PER_SECOND},
    [METRIC_LOST] = {"lost", "Lost", "bytes lost", UNIT_BYTES},
    [METRIC_PINNED] = {"pinned", "Pinned", "free bytes pinned", UNIT_BYTES},
    [METRIC_MAPPED] = {"mapped", "Mapped at the end", "bytes mapped", UNIT_BYTES},
    [METRIC_RESIDENT] = {"resident", "Resident", "bytes resident", UNIT_BYTES},
    [METRIC_UNTOUCHED] = {"untouched", "Untouched", "bytes untouched", UNIT_BYTES},
};

const enum measure metric_measures[METRIC_GROWTH] = {
    [METRIC_PEAK] = MEASURE_PEAK_BYTES,           [METRIC_LIVE] = MEASURE_LIVE_BYTES,
    [METRIC_ALLOCATED] = MEASURE_ALLOCATED_BYTES, [METRIC_CALLS] = MEASURE_ALLOCATIONS,
    [METRIC_TEMPORARY] = MEASURE_TEMPORARY,
};

double weights_bytes_per_unit(enum unit unit, const struct site *site, int64_t value)
{
    if (unit == UNIT_BYTES_PER_SECOND)
        return fmax(1, (double)site->measures[MEASURE_PEAK_BYTES]) / fmax(1, (double)llabs(value));
    return unit == UNIT_COUNT ? site_bytes_per_block(site) : 1;
}

static int64_t margin_of(const struct profile *profile, const struct weights *weights)
{
    if (!profile_is_sampled(profile))
        return UNMEASURED;
    double interval = (double)profile->sampling.interval_bytes, variance = 0, unseen = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        double bytes = weights_bytes_per_unit(weights->unit, site, weights->values[i]);
        variance += (double)llabs(weights->values[i]) * site_grain(profile, site) / bytes;
        unseen = fmax(unseen, weights->values[i] ? interval / bytes : 0);
    }
    return estimate_margin(variance,
                           weights->unit == UNIT_BYTES || unseen == 0 ? interval : unseen);
}

struct weights weights_adopt(const struct blame *blame, enum metric metric, int64_t *values)
{
    struct weights weights = {.metric = metric,
                              .snapshot = NOT_GIVEN,
                              .is_running = blame->profile->ended.how == ENDED_RUNNING,
                              .unit = metric_infos[metric].unit,
                              .values = values};
    for (size_t i = 0; i < blame->profile->sites.count; i++) {
        if (!blame->included[i]) {
            weights.excluded += values[i];
            values[i] = 0;
        }
        weights.total += values[i];
    }
    weights.margin = margin_of(blame->profile, &weights);
    return weights;
}

struct weights weights_of_measure(const struct blame *blame, enum metric metric,
                                  enum measure measure)
{
    const struct profile *profile = blame->profile;
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (size_t i = 0; i < profile->sites.count; i++)
        values[i] = profile->sites.items[i].measures[measure];
    struct weights weights = weights_adopt(blame, metric, values);
    if (measure == MEASURE_PEAK_BYTES && !blame->filtered)
        weights.margin = profile_peak_margin(profile);
    return weights;
}

static bool weights_of_growth(struct weights *weights, const struct blame *blame,
                              struct error *error)
{
    struct growth growth = growth_measure(blame->profile);
    if (growth.bytes_per_second == UNMEASURED) {
        growth_free(&growth);
        bool timed = blame->profile->snapshots.items[0].time_ns != UNMEASURED;
        return error_set(error, "the profile lacks the metric 'growth': %s",
                         timed ? "it has too few detailed snapshots"
                               : "its time is not measured in seconds");
    }
    *weights = weights_adopt(blame, METRIC_GROWTH, growth.site_rates);
    return true;
}

bool lacks_inspection(const struct profile *profile, const char *wanted, struct error *error)
{
    const char *cause = profile_warning(profile, NO_LEAK_VERDICT);
    error_set(error, "%s needs an inspection of the heap, but %s", wanted,
              cause ? cause : "the profile has none");
    error->hint = cause ? NULL
                        : "use the JSON profile of 'massline run --leak-check=yes PROGRAM', or of "
                          "'massline snapshot --leak-check=yes PID'";
    return false;
}

static bool weights_of_inspection(struct weights *weights, const struct blame *blame,
                                  enum metric metric, struct error *error)
{
    const struct inspection *inspection = blame->profile->inspection;
    if (!inspection)
        return lacks_inspection(blame->profile,
                                metric == METRIC_LOST ? "the metric 'lost'" : "the metric 'pinned'",
                                error);
    int64_t *values = xcalloc(blame->profile->sites.count, sizeof *values);
    for (size_t i = 0; metric == METRIC_LOST && i < inspection->findings.count; i++) {
        const struct finding *finding = &inspection->findings.items[i];
        values[finding->site] +=
            leak_kind_is_lost(finding_leak_kind(finding)) ? finding->amount.bytes : 0;
    }
    for (size_t i = 0; metric == METRIC_PINNED && i < inspection->pins.count; i++)
        values[inspection->pins.items[i].site] += inspection->pins.items[i].bytes;
    *weights = weights_adopt(blame, metric, values);
    return true;
}

static bool has_snapshot(const struct profile *profile, int64_t snapshot, struct error *error)
{
    if (snapshot < 0 || snapshot >= (int64_t)profile->snapshots.count)
        return error_set(error, "there is no snapshot %" PRId64 ": the profile has 0 to %zu",
                         snapshot, profile->snapshots.count - 1);
    return true;
}

bool weights_of_mapped(struct weights *weights, const struct blame *blame, int64_t snapshot,
                       struct error *error)
{
    const struct profile *profile = blame->profile;
    if (profile->mapped.peak_bytes == UNMEASURED) {
        error_set(error, "the profile lacks the metric 'mapped': it does not record mappings "
                         "beside the heap");
        error->hint = profile->settings.pages_as_heap
                          ? "under --pages-as-heap they are the heap: use --metric=live"
                          : "the JSON profile of 'massline run' has them";
        return false;
    }
    if (snapshot != NOT_GIVEN && !has_snapshot(profile, snapshot, error))
        return false;
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    mapped_apply_changes(profile, 0, snapshot == NOT_GIVEN ? SIZE_MAX : (size_t)snapshot + 1,
                         values);
    *weights = weights_adopt(blame, METRIC_MAPPED, values);
    weights->snapshot = snapshot;
    weights->margin = UNMEASURED;
    return true;
}

static bool weights_of_reading(struct weights *weights, const struct blame *blame,
                               enum metric metric, struct error *error)
{
    const struct profile *profile = blame->profile;
    if (!profile->residency) {
        error_set(error, "the profile lacks the metric '%s': the process's pages were never read",
                  metric_infos[metric].name);
        error->hint = "the JSON profile of 'massline run' has it, except under --pages-as-heap or "
                      "where /proc is closed";
        return false;
    }
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (size_t i = 0; i < profile->residency->sites.count; i++) {
        const struct site_residency *row = &profile->residency->sites.items[i];
        values[row->site] += metric == METRIC_RESIDENT ? row->resident_bytes : row->untouched_bytes;
    }
    *weights = weights_adopt(blame, metric, values);
    if (metric == METRIC_RESIDENT && !blame->filtered)
        weights->margin = UNMEASURED; /* The total is the kernel's. */
    return true;
}

bool weights_of_metric(struct weights *weights, const struct blame *blame, enum metric metric,
                       struct error *error)
{
    if (metric == METRIC_LOST || metric == METRIC_PINNED)
        return weights_of_inspection(weights, blame, metric, error);
    if (metric == METRIC_MAPPED)
        return weights_of_mapped(weights, blame, NOT_GIVEN, error);
    if (metric == METRIC_RESIDENT || metric == METRIC_UNTOUCHED)
        return weights_of_reading(weights, blame, metric, error);
    if (metric == METRIC_GROWTH)
        return weights_of_growth(weights, blame, error);
    if (blame->profile->totals[metric_measures[metric]] == UNMEASURED) {
        error_set(error, "the profile lacks the metric '%s': it does not record %s by function",
                  metric_infos[metric].name, metric_infos[metric].meaning);
        error->hint = "a Massif file holds only live bytes, at its detailed snapshots; the JSON "
                      "profile of 'massline run' has every metric";
        return false;
    }
    *weights = weights_of_measure(blame, metric, metric_measures[metric]);
    return true;
}

bool weights_of_snapshot(struct weights *weights, const struct blame *blame, int64_t snapshot,
                         struct error *error)
{
    const struct profile *profile = blame->profile;
    if (!has_snapshot(profile, snapshot, error))
        return false;
    const struct snapshot *taken = &profile->snapshots.items[snapshot];
    if (!taken->has_sites && taken->heap_bytes) {
        error_set(error, "snapshot %" PRId64 " is not detailed: it has no tree", snapshot);
        error->hint = "'massline report --view=snapshots' marks the detailed ones";
        return false;
    }
    int64_t *values = taken->has_sites ? profile_site_bytes(profile, (size_t)snapshot)
                                       : xcalloc(profile->sites.count, sizeof *values);
    *weights = weights_adopt(blame, METRIC_LIVE, values);
    weights->snapshot = snapshot;
    return true;
}

bool weights_select(struct weights *weights, const struct blame *blame, struct error *error)
{
    enum metric metric = blame->selectors->metric;
    if (blame->selectors->snapshot == NOT_GIVEN)
        return weights_of_metric(weights, blame, metric == METRIC_DEFAULT ? METRIC_PEAK : metric,
                                 error);
    if (metric == METRIC_MAPPED)
        return weights_of_mapped(weights, blame, blame->selectors->snapshot, error);
    return selectors_check(blame->selectors, error) &&
           weights_of_snapshot(weights, blame, blame->selectors->snapshot, error);
}

void weights_free(struct weights *weights)
{
    free(weights->values);
    weights->values = NULL;
}
