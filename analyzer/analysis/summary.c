#include "analyzer/analysis/summary.h"
#include "analyzer/analysis/resident.h"

#include <string.h>

static const enum metric usual_order[] = {METRIC_PEAK, METRIC_GROWTH, METRIC_LIVE, METRIC_CALLS,
                                          METRIC_TEMPORARY};

/* Without destructors, all that was in use is live at the end, so only growth tells leaks apart. */
static const enum metric abrupt_order[] = {METRIC_GROWTH, METRIC_PEAK, METRIC_LIVE, METRIC_CALLS,
                                           METRIC_TEMPORARY};

static bool has_regions(const struct profile *profile)
{
    for (size_t i = 0; i < profile->frames.count; i++)
        if (profile->frames.items[i].kind == FRAME_REGION)
            return true;
    return false;
}

static int compare_totals(const void *left, const void *right)
{
    const struct flat_row *a = left;
    const struct flat_row *b = right;
    if (a->total.value != b->total.value)
        return a->total.value > b->total.value ? -1 : 1;
    int64_t first = a->total.measures[MEASURE_ALLOCATED_BYTES];
    int64_t second = b->total.measures[MEASURE_ALLOCATED_BYTES];
    return first == second ? strverscmp(a->name, b->name) : (first < second) - (first > second);
}

static struct flat_table table_by_total(const struct blame *blame, const struct weights *weights,
                                        enum grouping grouping)
{
    struct flat_table table = flat_table_build(blame, weights, grouping);
    if (table.rows.count)
        qsort(table.rows.items, table.rows.count, sizeof *table.rows.items, compare_totals);
    return table;
}

/* Takes over the weights. */
static void add_section(struct summary *summary, const struct blame *blame, struct weights weights)
{
    size_t limit =
        selectors_limit(blame->selectors, summary->one_metric ? ONE_METRIC_TOP : USUAL_TOP);
    if (weights.metric == METRIC_PEAK && !summary->one_metric) {
        if (blame->profile->threads.count > 1)
            summary->threads = table_by_total(blame, &weights, BY_THREAD);
        if (has_regions(blame->profile))
            summary->regions = table_by_total(blame, &weights, BY_REGION);
    }
    struct ranking ranking = ranking_build(blame, &weights, limit);
    weights_free(&weights);
    array_push(&summary->sections, (struct section){weights, ranking});
}

static void add_usual_sections(struct summary *summary, const struct blame *blame)
{
    struct weights found;
    struct error none;
    if (weights_of_metric(&found, blame, METRIC_LOST, &none))
        add_section(summary, blame, found);
    if (resident_is_the_story(blame->profile) &&
        weights_of_metric(&found, blame, METRIC_RESIDENT, &none))
        add_section(summary, blame, found);
    const enum metric *order = ended_abruptly(blame->profile) ? abrupt_order : usual_order;
    for (size_t i = 0; i < sizeof usual_order / sizeof *usual_order; i++) {
        struct weights weights;
        struct error lack;
        char *list = summary->unmeasured;
        if (weights_of_metric(&weights, blame, order[i], &lack))
            add_section(summary, blame, weights);
        else
            summary->unmeasured = reconcat(list, list ? list : "", list ? ", " : "",
                                           metric_infos[order[i]].name, NULL);
    }
    if (untouched_is_large(blame->profile) &&
        weights_of_metric(&found, blame, METRIC_UNTOUCHED, &none))
        add_section(summary, blame, found);
    if (resident_is_pinned(blame->profile) &&
        weights_of_metric(&found, blame, METRIC_PINNED, &none))
        add_section(summary, blame, found);
    summary->savings = savings_find(blame);
}

bool summary_build(struct summary *summary, const struct blame *blame, struct error *error)
{
    const struct selectors *selectors = blame->selectors;
    *summary = (struct summary){.one_metric = selectors->metric != METRIC_DEFAULT ||
                                              selectors->snapshot != NOT_GIVEN};
    struct weights weights;
    if (!summary->one_metric)
        add_usual_sections(summary, blame);
    else if (weights_select(&weights, blame, error))
        add_section(summary, blame, weights);
    else
        return false;
    return true;
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < summary->sections.count; i++)
        ranking_free(&summary->sections.items[i].ranking);
    array_free(&summary->sections);
    flat_table_free(&summary->threads);
    flat_table_free(&summary->regions);
    savings_free(&summary->savings);
    free(summary->unmeasured);
}
