#include "analyzer/compare/comparison.h"

#include <math.h>
#include <string.h>

#include "analyzer/analysis/bounds.h"
#include "analyzer/analysis/ranking.h"
#include "analyzer/base/text_set.h"
#include "analyzer/model/estimates.h"

/* A function and three callers: enough to see past a wrapper of a wrapper. */
enum { LEVELS = 4 };

struct merger {
    struct comparison *comparison;
    const struct blame *const *blames;
    struct match *functions[SIDES];
    struct line_match *lines[SIDES];
    struct id_map ids, line_ids; /* By parent, and the match or the key of a name. */
    struct key_set names;
    struct text_set paths[SIDES]; /* Of files or libraries, when the rows are those. */
};

/* The profile with the longer sampling interval may have no sample of a site, and so no variance
 * for it. The other profile's figure gives an estimate of that variance. */
static void add_variances(const struct merger *merger, enum side side, const struct site *site,
                          int64_t value, double variances[SIDES])
{
    const struct profile *own = merger->blames[side]->profile;
    int64_t others_interval = merger->blames[!side]->profile->sampling.interval_bytes;
    double share =
        (double)llabs(value) / weights_bytes_per_unit(merger->comparison->unit, site, value);
    variances[side] += share * site_grain(own, site);
    if (others_interval > own->sampling.interval_bytes)
        variances[!side] += share * site_grain_at(site, others_interval) / 2;
}

/* What one site adds to each row that it counts towards. */
struct share {
    enum side side;
    int64_t value, blocks, calls;
    double variances[SIDES];
};

/* Adds the share to the row with this parent and key. A row that is new has no name yet. */
static struct difference *add_share(struct merger *merger, struct id_map *ids, uint32_t parent,
                                    uint32_t key, const struct share *share)
{
    struct comparison *comparison = merger->comparison;
    uint32_t id = id_map_intern(ids, id_pair(parent, key), (uint32_t)comparison->differences.count);
    if (id >= comparison->differences.count)
        array_push(
            &comparison->differences,
            (struct difference){.parent = parent, .first_child = NO_ID, .first_line = NO_ID});
    struct difference *difference = &comparison->differences.items[id];
    difference->values[share->side] += share->value;
    difference->blocks[share->side] += share->blocks;
    difference->calls[share->side] += share->calls;
    for (int side = 0; side < SIDES; side++)
        difference->variances[side] += share->variances[side];
    return difference;
}

/* Names a row after its function, and locates it at the call site or else at the whole function. */
static void locate(const struct merger *merger, struct difference *difference, enum side side,
                   uint32_t call_site, bool at_line)
{
    uint32_t function = merger->blames[side]->call_sites[call_site].function;
    const struct match *match = &merger->functions[side][function];
    uint32_t moved_to = merger->lines[side][call_site].new_call_site;
    if (!difference->name)
        difference->name = matched_name(merger->blames[side], function, match->by_module);
    difference->is_old_line = at_line && moved_to == NO_ID && !match->same_build &&
                              merger->blames[side]->call_sites[call_site].line;
    if (moved_to != NO_ID) {
        side = SIDE_NEW;
        call_site = moved_to;
    }
    const struct blame *blame = merger->blames[side];
    free(difference->where);
    difference->where = blame_location_text(
        blame,
        at_line ? call_site : blame->call_site_count + blame->call_sites[call_site].function);
}

/* Adds the share to a function's row and to that of its line. Returns the function's. */
static uint32_t add_to_function(struct merger *merger, uint32_t parent, uint32_t call_site,
                                const struct share *share)
{
    enum side side = share->side;
    uint32_t function =
        merger->functions[side][merger->blames[side]->call_sites[call_site].function].id;
    uint32_t line_id = merger->lines[side][call_site].id;
    bool by_line = parent == NO_ID && merger->comparison->grouping == BY_LINE;
    struct difference *row =
        add_share(merger, &merger->ids, parent, by_line ? line_id : function, share);
    uint32_t id = (uint32_t)(row - merger->comparison->differences.items);
    struct difference *line = add_share(merger, &merger->line_ids, id, line_id, share);
    if (line->name)
        return id;
    line->is_line = true;
    locate(merger, line, side, call_site, true);
    row = &merger->comparison->differences.items[id];
    if (++row->line_count <= 2)
        locate(merger, row, side, call_site, row->line_count == 1);
    return id;
}

static void add_to_functions(struct merger *merger, const struct site *site,
                             const struct share *share)
{
    const struct blame *blame = merger->blames[share->side];
    uint32_t id = NO_ID, previous = NO_ID;
    int level = 0;
    for (struct cursor at = blame_first(blame, site->stack);
         at.call_site != NO_ID && level < LEVELS; at = blame_next(blame, at)) {
        uint32_t function =
            merger->functions[share->side][blame->call_sites[at.call_site].function].id;
        if (function == previous)
            continue;
        previous = function;
        level++;
        id = add_to_function(merger, id, at.call_site, share);
    }
}

static const char *path_of(const struct blame *blame, uint32_t call_site, enum grouping grouping)
{
    return grouping == BY_FILE ? blame->call_sites[call_site].file
                               : blame_function(blame, call_site)->module;
}

/* The name of the site's file, library, thread, type or innermost region. */
static const char *group_name(const struct merger *merger, enum side side, const struct site *site)
{
    const struct blame *blame = merger->blames[side];
    enum grouping grouping = merger->comparison->grouping;
    struct cursor at = blame_first(blame, site->stack);
    if (grouping == BY_THREAD) {
        const char *name =
            site->thread == NO_ID ? NULL : blame->profile->threads.items[site->thread].name;
        return name ? name : "(unnamed)";
    }
    if (grouping == BY_TYPE)
        return site->type ? site_type(blame->profile, site)->name : UNKNOWN_TYPE_NAME;
    if (grouping == BY_REGION) {
        while (at.call_site != NO_ID && blame_function(blame, at.call_site)->kind != FRAME_REGION)
            at = blame_next(blame, at);
        return at.call_site == NO_ID ? "(no region)" : blame_function_name(blame, at.call_site);
    }
    const char *path = path_of(blame, at.call_site, grouping);
    if (!path)
        return grouping == BY_FILE ? "(no source file)" : "(unknown library)";
    /* The other side may have been built in another folder. */
    return text_set_has(&merger->paths[!side], path) ? path : lbasename(path);
}

static void add_site(struct merger *merger, enum side side, const struct site *site, int64_t value)
{
    struct comparison *comparison = merger->comparison;
    struct share share = {
        side, value, .blocks = comparison->has_blocks ? site->measures[MEASURE_LIVE_BLOCKS] : 0};
    if (!value && !share.blocks)
        return;
    comparison->blocks[side] += share.blocks;
    if (comparison->has_calls)
        share.calls = site->measures[MEASURE_ALLOCATIONS] + site->measures[MEASURE_FREES];
    if (comparison->margin != UNMEASURED)
        add_variances(merger, side, site, value, share.variances);
    if (comparison->grouping <= BY_LINE) {
        add_to_functions(merger, site, &share);
        return;
    }
    const char *name = group_name(merger, side, site);
    const struct blame *blame = merger->blames[side];
    const char *where = comparison->grouping == BY_TYPE && !site->type
                            ? blame_function_name(blame, blame_first(blame, site->stack).call_site)
                            : "";
    uint32_t key = key_text(&merger->names, key_text(&merger->names, 0, name), where);
    struct difference *row = add_share(merger, &merger->ids, NO_ID, key, &share);
    if (!row->name) {
        row->name = xstrdup(name);
        row->where = xstrdup(where);
    }
}

static void add_sites(struct comparison *comparison, const struct blame *const blames[SIDES],
                      const struct weights weights[SIDES])
{
    struct merger merger = {.comparison = comparison, .blames = blames};
    enum grouping grouping = comparison->grouping;
    match_functions(blames, merger.functions);
    match_lines(blames, merger.functions, merger.lines);
    for (enum side side = 0; side < SIDES && (grouping == BY_FILE || grouping == BY_LIBRARY);
         side++)
        for (uint32_t i = 0; i < blames[side]->call_site_count; i++)
            text_set_add(&merger.paths[side], path_of(blames[side], i, grouping));
    for (enum side side = 0; side < SIDES; side++)
        for (size_t i = 0; i < blames[side]->profile->sites.count; i++)
            if (blames[side]->included[i])
                add_site(&merger, side, &blames[side]->profile->sites.items[i],
                         weights[side].values[i]);
    for (enum side side = 0; side < SIDES; side++) {
        free(merger.functions[side]);
        free(merger.lines[side]);
        text_set_free(&merger.paths[side]);
    }
    /* Among many rows, some would pass a 95% margin by chance. */
    comparison->deviations = sqrt(2 * log(100 * (1 + (double)merger.ids.count)));
    id_map_free(&merger.ids);
    id_map_free(&merger.line_ids);
    key_set_free(&merger.names);
}

/* Samples that stayed may still differ in value, since a snapshot near the peak is scaled to it.
 * Any sample stands for an interval or more. */
static bool have_samples_changed(const struct comparison *comparison,
                                 const struct difference *difference, int64_t change)
{
    return comparison->is_of_one_process &&
           (comparison->unit != UNIT_BYTES || change >= comparison->interval_bytes / 2) &&
           (!comparison->has_calls || difference->calls[SIDE_OLD] != difference->calls[SIDE_NEW]);
}

static int64_t own_weight(const struct comparison *comparison, const struct difference *difference)
{
    int64_t change = llabs(difference->values[SIDE_NEW] - difference->values[SIDE_OLD]);
    if (!have_samples_changed(comparison, difference, change) &&
        (double)change < comparison->deviations * sqrt(difference->variances[SIDE_OLD] +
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
        if (!difference->weight || difference->is_line || difference->parent == NO_ID)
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
    int order = strcmp(b->name, a->name);
    return order ? order : strverscmp(b->where, a->where);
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
        uint32_t *first = parent == NO_ID                 ? &comparison->first
                          : differences[order[i]].is_line ? &differences[parent].first_line
                                                          : &differences[parent].first_child;
        differences[order[i]].next_sibling = *first;
        *first = order[i];
    }
    free(order);
}

static void judge_change(struct comparison *comparison, const struct blame *const blames[SIDES],
                         const struct weights weights[SIDES])
{
    struct figure old = bounds_of_weights(blames[SIDE_OLD], &weights[SIDE_OLD]);
    struct figure new = bounds_of_weights(blames[SIDE_NEW], &weights[SIDE_NEW]);
    struct figure both = figure_against(new, old);
    comparison->margin = both.margin;
    comparison->trend = figure_trend(old, new);
    for (enum cause cause = CAUSES; comparison->trend == TREND_OPEN && --cause > CAUSE_SAMPLING;)
        if (figure_has_cause(both, cause))
            comparison->doubt = cause_text(cause);
}

static struct comparison build(const struct blame *const blames[SIDES],
                               const struct weights weights[SIDES], enum grouping grouping,
                               bool is_of_one_process)
{
    struct comparison comparison = {.metric = weights->metric,
                                    .grouping = grouping,
                                    .is_of_one_process = is_of_one_process,
                                    .has_calls = is_of_one_process,
                                    .interval_bytes =
                                        blames[SIDE_NEW]->profile->sampling.interval_bytes,
                                    .unit = weights->unit,
                                    .has_blocks = weights->metric == METRIC_LIVE,
                                    .first = NO_ID};
    judge_change(&comparison, blames, weights);
    comparison.has_blocks &= comparison.margin == UNMEASURED;
    for (int side = 0; side < SIDES; side++) {
        comparison.snapshots[side] = weights[side].snapshot;
        comparison.is_running |= weights[side].is_running;
        comparison.totals[side] = weights[side].total;
        comparison.has_calls &= weights[side].snapshot == NOT_GIVEN &&
                                blames[side]->profile->totals[MEASURE_FREES] != UNMEASURED;
        comparison.has_blocks &= weights[side].snapshot == NOT_GIVEN &&
                                 blames[side]->profile->totals[MEASURE_LIVE_BLOCKS] != UNMEASURED;
    }
    add_sites(&comparison, blames, weights);
    weigh(&comparison, blames[SIDE_NEW]->selectors->fold);
    link_changed(&comparison);
    return comparison;
}

struct comparison comparison_build(const struct blame *const blames[SIDES],
                                   const struct weights weights[SIDES], enum grouping grouping)
{
    return build(blames, weights, grouping, false);
}

struct comparison comparison_of_snapshots(const struct blame *const blames[SIDES],
                                          const struct weights weights[SIDES],
                                          enum grouping grouping)
{
    return build(blames, weights, grouping, true);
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
