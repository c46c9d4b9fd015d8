/* The default view. */
#include "analyzer/formats/json.h"
#include "analyzer/formats/json_record.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/parts.h"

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
    const struct inspection *inspection = report->profile->inspection;
    json_put(report->json, "inspection",
             inspection ? json_record_new(json_inspection_fields, inspection) : NULL);
    struct json_object *rules = put_array(report->json, "suppressions");
    for (uint32_t i = 0; inspection && i < inspection->rules.count; i++)
        json_object_array_add(rules, json_suppression_new(inspection, i));
    if (summary->one_metric)
        return;
    put_pools(report);
    put_groups(report, "threads", &summary->threads);
    put_groups(report, "regions", &summary->regions);
    put_snapshots(put_array(report->json, "labels"), report->profile, true);
}

bool report_summary(const struct report *report, struct error *error)
{
    struct summary summary;
    if (!summary_build(&summary, report->blame, error))
        return false;
    if (report->json)
        put_summary(report, &summary);
    else
        summary_print(report, &summary);
    summary_free(&summary);
    return true;
}
