#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

bool select_flat_table(const struct report *report, const struct weights *weights,
                       struct flat_table *table, struct flat_layout *layout, struct error *error)
{
    const struct report_options *options = report->options;
    *layout = (struct flat_layout){
        .grouping = options->by == NOT_GIVEN ? BY_FUNCTION : (enum grouping)options->by,
        .unit = weights->unit,
        .total = weights->total,
        .limit = selectors_limit(&options->selectors, SIZE_MAX),
        .has_calls = report->profile->totals[MEASURE_ALLOCATIONS] != UNMEASURED,
    };
    if (!grouping_check(layout->grouping, report->profile, error))
        return false;
    *table = flat_table_build(report->blame, weights, layout->grouping);
    /* Threads and regions are few, and one that holds nothing is worth seeing. */
    if (layout->grouping != BY_THREAD && layout->grouping != BY_REGION)
        flat_table_drop_empty(table);
    return true;
}

static int64_t untyped_value(const struct profile *profile, const struct weights *weights)
{
    int64_t value = 0;
    for (size_t i = 0; i < profile->sites.count; i++)
        value += profile->sites.items[i].type ? 0 : weights->values[i];
    return value;
}

static void print_untyped_share(const struct report *report, const struct weights *weights)
{
    int64_t untyped = untyped_value(report->profile, weights);
    bool is_of_the_end = weights->metric == METRIC_LOST ||
                         (weights->metric == METRIC_LIVE && weights->snapshot == NOT_GIVEN);
    if (untyped <= 0)
        return;
    print_heading(
        report->terminal, "No type is known",
        "for %s. Containers and smart pointers need a build with -g. %s",
        text_percent(untyped, weights->total).text,
        !report->profile->inspection
            ? "For blocks from malloc, new and Python, inspect the heap: add --inspect=yes "
              "to 'massline run' or 'massline snapshot'."
        : is_of_the_end
            ? "Other blocks need a vtable, or a typed pointer from a global variable or "
              "from a block that has a type."
            : "An inspection sees only live blocks, so --metric=live may know more.");
}

bool report_flat(const struct report *report, struct error *error)
{
    struct weights weights;
    if (!weights_select(&weights, report->blame, error))
        return false;
    struct flat_table table = {0};
    struct flat_layout layout;
    bool selected = select_flat_table(report, &weights, &table, &layout, error);
    if (selected && report->json) {
        put_metric(report->json, &weights);
        put_flat_table(report->json, &table, &layout);
        if (layout.grouping == BY_TYPE)
            put_number(report->json, "unknown", untyped_value(report->profile, &weights));
    } else if (selected) {
        print_opening(report);
        print_metric_heading(report, &weights, "");
        print_flat_table(report->terminal, &table, &layout);
        if (layout.grouping == BY_TYPE)
            print_untyped_share(report, &weights);
        print_missing_names(report);
    }
    flat_table_free(&table);
    weights_free(&weights);
    return selected;
}
