#include "analyzer/html/page_data.h"

static void add_metrics(struct page *page, const struct weights *first, struct json_object *data)
{
    static const char *const units[] = {
        [UNIT_BYTES] = "bytes", [UNIT_COUNT] = "count", [UNIT_BYTES_PER_SECOND] = "rate"};
    bool running = page->blame->profile->ended.how == ENDED_RUNNING;
    struct json_object *list = page_put_list(data, "metrics");
    int64_t first_index = -1; /* The script's AT_SNAPSHOT. */
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct weights *weights = &page->metrics[page->metric_count];
        struct error absent;
        if (!weights_of_metric(weights, page->blame, metric, &absent))
            continue;
        struct json_object *entry = page_append(list, json_object_new_object());
        page_put_text(entry, "key", metric_infos[metric].name);
        page_put_text(entry, "title",
                      metric == METRIC_LIVE && running ? "Live now" : metric_infos[metric].title);
        page_put_text(entry, "unit", units[weights->unit]);
        page_put_number(entry, "total", weights->total);
        if (metric == first->metric && first->snapshot == NOT_GIVEN)
            first_index = (int64_t)page->metric_count;
        page->metric_count++;
    }
    json_object_object_add(data, "firstMetric", json_object_new_int64(first_index));
}

struct json_object *page_data_build(const struct blame *blame, const struct weights *first)
{
    struct json_object *data = json_object_new_object();
    struct page page = {.blame = blame, .functions = page_put_list(data, "funcs")};
    int64_t peak = (int64_t)profile_peak_snapshot(blame->profile);
    page_put_number(data, "peak", peak);
    page_put_number(data, "firstSnapshot", first->snapshot == NOT_GIVEN ? peak : first->snapshot);
    json_object_object_add(data, "stacksCut",
                           json_object_new_boolean(blame->profile->massif_source != NULL));
    add_metrics(&page, first, data);
    page_functions_start(&page, first);
    page_add_timeline(&page, data);
    page_add_trees(&page, data);
    page_add_summary(&page, data);
    page_functions_finish(&page);
    for (size_t i = 0; i < page.metric_count; i++)
        weights_free(&page.metrics[i]);
    return data;
}
