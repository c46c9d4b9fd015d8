#include "analyzer/compare/comparison.h"

#include <math.h>
#include <string.h>

#include "analyzer/analysis/ranking.h"
#include "analyzer/model/estimates.h"

/* A function and three callers: enough to see past a wrapper of a wrapper. */
enum { LEVELS = 4 };

struct merger {
    struct comparison *comparison;
    struct id_map ids; /* By parent and match. */
    const struct profile *profiles[SIDES];
};

/* What the coarser side missed altogether shows no variance there, so the finer side tells what it
 * would have been. */
static void add_variances(const struct merger *merger, enum side side, const struct site *site,
                          int64_t value, double variances[SIDES])
{
    const struct profile *own = merger->profiles[side];
    int64_t others_interval = merger->profiles[!side]->sampling.interval_bytes;
    double share =
        (double)llabs(value) / weights_bytes_per_unit(merger->comparison->unit, site, value);
    variances[side] += share * site_grain(own, site);
    if (others_interval > own->sampling.interval_bytes)
        variances[!side] += share * site_grain_at(site, others_interval) / 2;
}

static void add_site(struct merger *merger, const struct blame *blame, const struct match *matches,
                     enum side side, size_t site, int64_t value)
{
    struct comparison *comparison = merger->comparison;
    const struct site *taken = &blame->profile->sites.items[site];
    int64_t blocks = comparison->has_blocks ? taken->measures[MEASURE_LIVE_BLOCKS] : 0;
    if (!value && !blocks)
        return;
    comparison->blocks[side] += blocks;
    uint32_t id = NO_ID;
    uint32_t previous_match = NO_ID;
    int level = 0;
    for (struct cursor at = blame_first(blame, taken->stack);
         at.call_site != NO_ID && level < LEVELS; at = blame_next(blame, at)) {
        uint32_t function = blame->call_sites[at.call_site].function;
        if (matches[function].id == previous_match)
            continue;
        previous_match = matches[function].id;
        level++;
        uint32_t parent = id;
        id = id_map_intern(&merger->ids, id_pair(parent, previous_match),
                           (uint32_t)comparison->differences.count);
        if (id >= comparison->differences.count)
            array_push(&comparison->differences,
                       (struct difference){
                           .name = matched_name(blame, function, matches[function].by_module),
                           .parent = parent,
                           .first_child = NO_ID,
                       });
        struct difference *difference = &comparison->differences.items[id];
        difference->values[side] += value;
        difference->blocks[side] += blocks;
        if (comparison->margin != UNMEASURED)
            add_variances(merger, side, taken, value, difference->variances);
        if (!difference->where || side != difference->heaviest_side ||
            value > difference->heaviest_site) {
            free(difference->where);
            difference->where = blame_location_text(blame, at.call_site);
            difference->heaviest_site = value;
            difference->heaviest_side = side;
        }
    }
}

static int64_t own_weight(const struct comparison *comparison, const struct difference *difference)
{
    int64_t change = llabs(difference->values[SIDE_NEW] - difference->values[SIDE_OLD]);
    if ((double)change < comparison->deviations * sqrt(difference->variances[SIDE_OLD] +
                                                       difference->variances[SIDE_NEW]))
        return 0;
    return change ? change : difference->blocks[SIDE_NEW] != difference->blocks[SIDE_OLD];
}

static bool dominates(const struct comparison *comparison, const struct difference *difference)
{
    for (int side = 0; side < SIDES; side++)
        if (difference->values[side] &&
            difference->values[side] >= comparison->totals[side] / DOMINANT_FRACTION)
            return true;
    return false;
}

/* Under a wrapper, one caller's gain can cancel another's loss. So a function that dominates
 * weighs as much as its heaviest caller, if it has more than one that changed. */
static void weigh(struct comparison *comparison, bool break_down)
{
    struct difference *differences = comparison->differences.items;
    uint32_t *changed_callers = xcalloc(comparison->differences.count, sizeof *changed_callers);
    for (size_t i = comparison->differences.count; i-- > 0;) {
        struct difference *difference = &differences[i];
        difference->broken_down =
            break_down && changed_callers[i] > 1 && dominates(comparison, difference);
        if (!difference->broken_down || own_weight(comparison, difference) > difference->weight)
            difference->weight = own_weight(comparison, difference);
        if (!difference->weight || difference->parent == NO_ID)
            continue;
        changed_callers[difference->parent]++;
        if (difference->weight > differences[difference->parent].weight)
            differences[difference->parent].weight = difference->weight;
    }
    free(changed_callers);
}

static int compare_lightest_first(const void *left, const void *right, void *differences)
{
    const struct difference *a = (struct difference *)differences + *(const uint32_t *)left;
    const struct difference *b = (struct difference *)differences + *(const uint32_t *)right;
    if (a->weight != b->weight)
        return a->weight < b->weight ? -1 : 1;
    return strcmp(b->name, a->name);
}

static void link_changed(struct comparison *comparison)
{
    struct difference *differences = comparison->differences.items;
    uint32_t *order = xcalloc(comparison->differences.count, sizeof *order);
    size_t count = 0;
    for (uint32_t i = 0; i < comparison->differences.count; i++)
        if (differences[i].weight)
            order[count++] = i;
    qsort_r(order, count, sizeof *order, compare_lightest_first, differences);
    for (size_t i = 0; i < count; i++) {
        uint32_t parent = differences[order[i]].parent;
        uint32_t *first = parent == NO_ID ? &comparison->first : &differences[parent].first_child;
        differences[order[i]].next_sibling = *first;
        *first = order[i];
    }
    free(order);
}

static int64_t margin_of_change(const struct weights weights[SIDES])
{
    if (weights[SIDE_OLD].margin == UNMEASURED && weights[SIDE_NEW].margin == UNMEASURED)
        return UNMEASURED;
    return (int64_t)hypot(fmax(0, (double)weights[SIDE_OLD].margin),
                          fmax(0, (double)weights[SIDE_NEW].margin));
}

struct comparison comparison_build(const struct blame *const blames[SIDES],
                                   const struct weights weights[SIDES])
{
    struct comparison comparison = {.metric = weights->metric,
                                    .unit = weights->unit,
                                    .has_blocks = weights->metric == METRIC_LIVE,
                                    .margin = margin_of_change(weights),
                                    .first = NO_ID};
    comparison.has_blocks &= comparison.margin == UNMEASURED;
    for (int side = 0; side < SIDES; side++) {
        comparison.snapshots[side] = weights[side].snapshot;
        comparison.is_running |= weights[side].is_running;
        comparison.totals[side] = weights[side].total;
        comparison.has_blocks &= weights[side].snapshot == NOT_GIVEN &&
                                 blames[side]->profile->totals[MEASURE_LIVE_BLOCKS] != UNMEASURED;
    }
    struct merger merger = {.comparison = &comparison,
                            .profiles = {blames[SIDE_OLD]->profile, blames[SIDE_NEW]->profile}};
    struct match *matches[SIDES];
    match_functions(blames, matches);
    for (enum side side = 0; side < SIDES; side++) {
        const struct blame *blame = blames[side];
        for (size_t site = 0; site < blame->profile->sites.count; site++)
            if (blame->included[site])
                add_site(&merger, blame, matches[side], side, site, weights[side].values[site]);
        free(matches[side]);
    }
    id_map_free(&merger.ids);
    /* Among many functions, some would pass a 95% margin by chance. */
    comparison.deviations = sqrt(2 * log(100 * (1 + (double)comparison.differences.count)));
    weigh(&comparison, blames[SIDE_NEW]->selectors->fold);
    link_changed(&comparison);
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->differences.count; i++) {
        free(comparison->differences.items[i].name);
        free(comparison->differences.items[i].where);
    }
    array_free(&comparison->differences);
}

double comparison_significance(const struct comparison *comparison)
{
    const struct difference *differences = comparison->differences.items;
    double moved = 0;
    for (uint32_t id = comparison->first; id != NO_ID; id = differences[id].next_sibling)
        moved += (double)differences[id].weight;
    return moved / fmax(1, fmax((double)comparison->totals[SIDE_OLD],
                                (double)comparison->totals[SIDE_NEW]));
}
