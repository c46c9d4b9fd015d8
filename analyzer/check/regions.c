#include "analyzer/check/regions.h"

#include "analyzer/analysis/bounds.h"
#include "analyzer/base/text_set.h"
#include "analyzer/compare/comparison.h"
#include "analyzer/model/estimates.h"

void measured_free(struct measured *measured)
{
    weights_free(&measured->weights);
    call_view_free(measured->calls);
}

bool regions_are_chosen(const struct blame *blame)
{
    return blame->focused_regions && blame->profile->region_visits.count > 0;
}

bool regions_check_visited(const struct blame *blame, struct error *error)
{
    if (!regions_are_chosen(blame))
        return true;
    struct region_totals *totals = regions_by_name(blame);
    const char *unvisited = NULL;
    size_t visited = 0;
    for (uint32_t id = 0; id < blame->index.functions.count; id++) {
        if (blame->focused_regions[id] && totals[id].visits > 0)
            visited++;
        else if (blame->focused_regions[id])
            unvisited = region_name(blame, id);
    }
    free(totals);
    /* A wildcard may match more, but as many regions must have run as were asked for. */
    return !unvisited || visited >= blame->selectors->focus.count ||
           error_set(error, "the region %s never ran while this process was recorded", unvisited);
}

static enum region_call_kind call_kind_of(enum budget_kind kind)
{
    return kind == BUDGET_FREES ? CALL_FREES : kind == BUDGET_MAPPINGS ? CALL_MAPS : CALL_ALLOCATES;
}

struct figure region_figure(const struct profile *profile, const struct region_totals *totals,
                            enum budget_kind kind)
{
    if (kind == BUDGET_LIVE) {
        double interval = (double)profile->sampling.interval_bytes;
        int64_t margin = interval ? estimate_margin(totals->live_variance, interval) : UNMEASURED;
        return bounds_of_region(profile, figure_estimate(totals->live_bytes, margin), METRIC_LIVE);
    }
    if (kind != BUDGET_PEAK)
        return bounds_of_region(profile, figure_exact(totals->calls[call_kind_of(kind)]),
                                METRIC_CALLS);
    struct figure figure = figure_exact(totals->peak_low_bytes);
    figure_widen(&figure, figure.low, totals->peak_high_bytes, CAUSE_UNKNOWN_SIZES);
    return bounds_of_region(profile, figure, METRIC_PEAK);
}

/* A visit's peak has no snapshot of its own, so the fullest one serves if it is of about that size.
 */
static void explain_peak(struct measured *measured, bool is_compared)
{
    int64_t peak = measured->figure.value;
    if (!is_compared) {
        bounds_of_selected_peak(measured->blame, &measured->weights);
        if (measured->weights.total >= peak - peak / 8 && measured->weights.total <= peak)
            return;
        weights_free(&measured->weights);
    }
    measured->weights =
        weights_of_measure(measured->blame, METRIC_ALLOCATED, MEASURE_ALLOCATED_BYTES);
    measured->caption = REGION_PEAK_CAPTION;
}

static int64_t calls_with_stacks(const struct blame *blame, enum region_call_kind kind)
{
    const struct profile *profile = blame->profile;
    bool *inside = regions_find_stacks(blame, blame->focused_regions);
    int64_t count = 0;
    for (size_t i = 0; i < profile->region_calls.count; i++) {
        const struct region_calls *calls = &profile->region_calls.items[i];
        count += calls->kind == kind && inside[calls->stack] ? calls->count : 0;
    }
    free(inside);
    return count;
}

/* --hide can judge only the calls that have a stack. */
static void explain_calls(struct measured *measured, enum region_call_kind kind, int64_t total)
{
    const struct blame *blame = measured->blame;
    int64_t without_stack = total - calls_with_stacks(blame, kind);
    measured->calls = call_view_new(blame, kind);
    measured->blame = measured->calls->blame;
    measured->weights = weights_of_measure(measured->blame, METRIC_CALLS, MEASURE_ALLOCATIONS);
    if (without_stack > 0)
        measured->caption = "the first calls of each thread, since this run did not walk them all:";
    if (blame->selectors->hide.count == 0)
        return;
    struct figure figure = figure_exact(measured->weights.total);
    figure_widen(&figure, figure.low, figure.high + without_stack, CAUSE_CALLS_WITHOUT_STACKS);
    measured->figure = bounds_of_region(blame->profile, figure, METRIC_CALLS);
}

bool regions_measure(struct measured *measured, const struct blame *blame, enum budget_kind kind,
                     bool is_compared)
{
    const struct profile *profile = blame->profile;
    bool hides = blame->selectors->hide.count > 0;
    bool has_every_site = !profile_is_sampled(profile) && !profile->settings.pages_as_heap;
    bool sites_explain = kind == BUDGET_ALLOCATIONS && (has_every_site || is_compared);
    bool is_of_calls =
        kind == BUDGET_ALLOCATIONS || kind == BUDGET_FREES || kind == BUDGET_MAPPINGS;
    if (is_of_calls ? sites_explain && hides
                    : kind != BUDGET_PEAK || hides || profile->settings.pages_as_heap)
        return false;
    struct region_totals totals = regions_sum(blame, blame->focused_regions);
    measured->blame = blame;
    measured->figure = region_figure(profile, &totals, kind);
    if (kind == BUDGET_PEAK)
        explain_peak(measured, is_compared);
    else if (sites_explain)
        measured->weights = weights_of_measure(blame, METRIC_CALLS, MEASURE_ALLOCATIONS);
    else
        explain_calls(measured, call_kind_of(kind), totals.calls[call_kind_of(kind)]);
    return true;
}

static bool is_judged(const struct blame *blame, const struct region_totals *totals, uint32_t id)
{
    return totals[id].visits > 0 && (!blame->focused_regions || blame->focused_regions[id]);
}

struct region_pairs region_pairs_find(const struct blame *const blames[2])
{
    const struct blame *old = blames[SIDE_OLD], *new = blames[SIDE_NEW];
    struct region_totals *before = regions_by_name(old), *now = regions_by_name(new);
    struct region_pairs pairs = {0};
    struct key_set names = {0};
    struct id_map old_by_name = {0};
    for (uint32_t id = 0; id < old->index.functions.count; id++)
        if (is_judged(old, before, id))
            id_map_intern(&old_by_name, key_text(&names, 0, region_name(old, id)), id);
    for (uint32_t id = 0; id < new->index.functions.count; id++) {
        if (!is_judged(new, now, id))
            continue;
        struct region_pair pair = {region_name(new, id), .functions[SIDE_NEW] = id,
                                   .totals[SIDE_NEW] = now[id]};
        uint32_t match = id_map_get(&old_by_name, key_text(&names, 0, pair.name));
        pair.functions[SIDE_OLD] = match;
        if (match == NO_ID) {
            array_push(&pairs.added, pair);
            continue;
        }
        pair.totals[SIDE_OLD] = before[match];
        before[match].visits = 0;
        array_push(&pairs.paired, pair);
    }
    for (uint32_t id = 0; id < old->index.functions.count; id++)
        if (is_judged(old, before, id))
            array_push(&pairs.gone, region_name(old, id));
    key_set_free(&names);
    id_map_free(&old_by_name);
    free(before);
    free(now);
    return pairs;
}

void region_pairs_free(struct region_pairs *pairs)
{
    array_free(&pairs->paired);
    array_free(&pairs->added);
    array_free(&pairs->gone);
}

struct weights region_weights(const struct blame *blame, uint32_t function, enum budget_kind kind)
{
    const struct profile *profile = blame->profile;
    enum metric metric = kind == BUDGET_PEAK   ? METRIC_ALLOCATED
                         : kind == BUDGET_LIVE ? METRIC_LIVE
                                               : METRIC_CALLS;
    bool *chosen = xcalloc(blame->index.functions.count, sizeof *chosen);
    chosen[function] = true;
    bool *inside = regions_find_stacks(blame, chosen);
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        values[i] = inside[site->stack] ? site->measures[metric_measures[metric]] : 0;
    }
    free(chosen);
    free(inside);
    return weights_adopt(blame, metric, values);
}
