#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

static const char *const grouping_names[] = {
    [BY_FUNCTION] = "function", [BY_LINE] = "line",     [BY_FILE] = "file",
    [BY_LIBRARY] = "library",   [BY_THREAD] = "thread", [BY_REGION] = "region",
};

static void print_row(struct terminal *terminal, const struct flat_row *row,
                      const struct flat_layout *layout)
{
    terminal_print(terminal, STYLE_STRONG, "%12s", text_value(layout->unit, row->self.value).text);
    terminal_print(terminal, STYLE_FAINT, " %6s",
                   text_percent(row->self.value, layout->total).text);
    terminal_print(terminal, STYLE_PLAIN, " %11s", text_value(layout->unit, row->total.value).text);
    terminal_print(terminal, STYLE_FAINT, " %6s",
                   text_percent(row->total.value, layout->total).text);
    if (layout->has_calls)
        terminal_print(terminal, STYLE_PLAIN, " %10s",
                       text_count(row->self.measures[MEASURE_ALLOCATIONS]).text);
    terminal_move_to(terminal, terminal->column + 2);
    print_name_and_location(terminal, STYLE_STRONG, row->name, row->detail);
    terminal_end_line(terminal);
}

void print_flat_table(struct terminal *terminal, const struct flat_table *table,
                      const struct flat_layout *layout)
{
    terminal_print(terminal, STYLE_FAINT, "%12s %6s %11s %6s%s  %s", "self", "%", "total", "%",
                   layout->has_calls ? "      calls" : "", grouping_names[layout->grouping]);
    terminal_end_line(terminal);
    int64_t hidden_value = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        if (i < layout->limit)
            print_row(terminal, &table->rows.items[i], layout);
        else
            hidden_value += table->rows.items[i].self.value;
    }
    if (table->rows.count <= layout->limit)
        return;
    terminal_print(terminal, STYLE_FAINT, "%12s %6s  in %s more; --top=0 shows all",
                   text_value(layout->unit, hidden_value).text,
                   text_percent(hidden_value, layout->total).text,
                   text_count((int64_t)(table->rows.count - layout->limit)).text);
    terminal_end_line(terminal);
}

void put_flat_table(struct json_object *object, const struct flat_table *table,
                    const struct flat_layout *layout)
{
    put_text(object, "by", grouping_names[layout->grouping]);
    struct json_object *rows = put_array(object, "rows");
    size_t count = 0;
    for (; count < table->rows.count && count < layout->limit; count++) {
        const struct flat_row *row = &table->rows.items[count];
        struct json_object *entry = put_object(rows, NULL);
        put_text(entry, "name", row->name);
        put_text(entry, "where", *row->detail ? row->detail : NULL);
        put_number(entry, "self", row->self.value);
        put_number(entry, "total", row->total.value);
        put_figure(entry, "calls",
                   layout->has_calls ? row->self.measures[MEASURE_ALLOCATIONS] : UNMEASURED);
    }
    put_number(object, "hidden_rows", (int64_t)(table->rows.count - count));
}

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
    if (layout->grouping == BY_THREAD && report->profile->massif_source)
        return error_set(error, "--by=thread: a Massif file does not record threads");
    *table = flat_table_build(report->blame, weights, layout->grouping);
    /* Threads and regions are few, and one that holds nothing is worth seeing. */
    if (layout->grouping != BY_THREAD && layout->grouping != BY_REGION)
        flat_table_drop_empty(table);
    return true;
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
    } else if (selected) {
        print_opening(report);
        print_metric_heading(report, &weights, "");
        print_flat_table(report->terminal, &table, &layout);
        print_missing_names(report);
    }
    flat_table_free(&table);
    weights_free(&weights);
    return selected;
}
