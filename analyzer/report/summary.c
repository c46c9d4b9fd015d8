#include "analyzer/report/summary.h"

#include <string.h>

#include "analyzer/formats/json.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/parts.h"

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

static struct flat_table table_by_total(const struct report *report, const struct weights *weights,
                                        enum grouping grouping)
{
    struct flat_table table = flat_table_build(report->blame, weights, grouping);
    if (table.rows.count)
        qsort(table.rows.items, table.rows.count, sizeof *table.rows.items, compare_totals);
    return table;
}

/* Takes over the weights. */
static void add_section(struct summary *summary, const struct report *report,
                        struct weights weights)
{
    size_t limit = selectors_limit(&report->options->selectors,
                                   summary->one_metric ? ONE_METRIC_TOP : USUAL_TOP);
    if (weights.metric == METRIC_PEAK && !summary->one_metric) {
        if (report->profile->threads.count > 1)
            summary->threads = table_by_total(report, &weights, BY_THREAD);
        if (has_regions(report->profile))
            summary->regions = table_by_total(report, &weights, BY_REGION);
    }
    struct ranking ranking = ranking_build(report->blame, &weights, limit);
    weights_free(&weights);
    array_push(&summary->sections, (struct section){weights, ranking});
}

static void add_usual_sections(struct summary *summary, const struct report *report)
{
    const enum metric *order = ended_abruptly(report->profile) ? abrupt_order : usual_order;
    for (size_t i = 0; i < sizeof usual_order / sizeof *usual_order; i++) {
        struct weights weights;
        struct error lack;
        char *list = summary->unmeasured;
        if (weights_of_metric(&weights, report->blame, order[i], &lack))
            add_section(summary, report, weights);
        else
            summary->unmeasured = reconcat(list, list ? list : "", list ? ", " : "",
                                           metric_infos[order[i]].name, NULL);
    }
}

static void put_groups(const struct report *report, const char *key, const struct flat_table *table)
{
    struct json_object *array = put_array(report->json, key);
    for (size_t i = 0; i < table->rows.count; i++) {
        struct json_object *object = put_object(array, NULL);
        put_text(object, "name", table->rows.items[i].name);
        json_put_measures(object, report->profile, table->rows.items[i].total.measures, 0);
    }
}

static void put_summary(const struct report *report, const struct summary *summary)
{
    struct json_object *metrics = put_object(report->json, "metrics");
    for (size_t i = 0; i < summary->sections.count; i++) {
        const struct section *section = &summary->sections.items[i];
        struct json_object *object =
            put_object(metrics, metric_infos[section->weights.metric].name);
        put_metric(object, &section->weights);
        put_ranking(object, report->blame, &section->ranking);
    }
    if (summary->one_metric)
        return;
    put_groups(report, "threads", &summary->threads);
    put_groups(report, "regions", &summary->regions);
    put_snapshots(put_array(report->json, "labels"), report->profile, true);
}

bool report_summary(const struct report *report, struct error *error)
{
    const struct selectors *selectors = &report->options->selectors;
    struct summary summary = {.one_metric = selectors->metric != METRIC_DEFAULT ||
                                            selectors->snapshot != NOT_GIVEN};
    if (summary.one_metric) {
        struct weights weights;
        if (!weights_select(&weights, report->blame, error))
            return false;
        add_section(&summary, report, weights);
    } else {
        add_usual_sections(&summary, report);
    }
    if (report->json)
        put_summary(report, &summary);
    else
        summary_print(report, &summary);
    for (size_t i = 0; i < summary.sections.count; i++)
        ranking_free(&summary.sections.items[i].ranking);
    array_free(&summary.sections);
    flat_table_free(&summary.threads);
    flat_table_free(&summary.regions);
    free(summary.unmeasured);
    return true;
}
