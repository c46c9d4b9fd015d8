/* The callers and callees of one function. */
#include "analyzer/analysis/call_tree.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/parts.h"

struct neighbourhood {
    const struct report *report;
    const struct weights *weights;
    const struct call_graph *graph;
    const struct flat_row *row;
};

/* Returns the place at the edge's other end, or NO_ID if the edge is not on that side. */
static uint32_t neighbour(const struct neighbourhood *around, const struct call_edge *edge,
                          bool callers)
{
    const struct place *places = around->report->blame->places;
    if (places[callers ? edge->callee : edge->caller].function != around->row->function)
        return NO_ID;
    return callers ? edge->caller : edge->callee;
}

static void print_neighbour(const struct neighbourhood *around, uint32_t place, int64_t value)
{
    struct terminal *terminal = around->report->terminal;
    const struct blame *blame = around->report->blame;
    terminal_print(terminal, STYLE_STRONG, "%12s", text_value(around->weights->unit, value).text);
    terminal_print(terminal, STYLE_FAINT, " %7s  ",
                   text_percent(value, around->row->total.value).text);
    char *where = blame_place_text(blame, place);
    print_name_and_place(terminal, STYLE_PLAIN, blame_place_name(blame, place), where);
    terminal_end_line(terminal);
    free(where);
}

/* Adds to `array` if there is one. */
static void show_side(const struct neighbourhood *around, bool callers, struct json_object *array)
{
    struct terminal *terminal = around->report->terminal;
    size_t limit = selectors_limit(&around->report->options->selectors, SIZE_MAX);
    size_t count = 0;
    for (size_t i = 0; i < around->graph->edges.count; i++) {
        const struct call_edge *edge = &around->graph->edges.items[i];
        uint32_t place = neighbour(around, edge, callers);
        if (place == NO_ID || count++ >= limit)
            continue;
        if (array) {
            struct json_object *object = put_object(array, NULL);
            put_place(object, around->report->blame, place);
            put_number(object, "value", edge->value);
            continue;
        }
        if (count == 1)
            terminal_paragraph(terminal, STYLE_FAINT, callers ? "Callers" : "Callees");
        print_neighbour(around, place, edge->value);
    }
    if (!array && count > limit)
        terminal_paragraph(terminal, STYLE_FAINT, "and %zu more; --top=0 shows all", count - limit);
}

static void show_function(const struct neighbourhood *around, struct json_object *functions)
{
    const struct flat_row *row = around->row;
    struct json_object *object = functions ? put_object(functions, NULL) : NULL;
    if (object) {
        put_text(object, "name", row->name);
        put_text(object, "where", *row->detail ? row->detail : NULL);
        put_number(object, "self", row->self.value);
        put_number(object, "total", row->total.value);
    } else {
        struct terminal *terminal = around->report->terminal;
        terminal_end_line(terminal);
        print_name_and_place(terminal, STYLE_HEADING, row->name, row->detail);
        terminal_end_line(terminal);
        terminal_paragraph(terminal, STYLE_PLAIN, "total %s (%s of all), self %s",
                           text_value(around->weights->unit, row->total.value).text,
                           text_percent(row->total.value, around->weights->total).text,
                           text_value(around->weights->unit, row->self.value).text);
    }
    show_side(around, true, object ? put_array(object, "callers") : NULL);
    show_side(around, false, object ? put_array(object, "callees") : NULL);
}

static void show_functions(const struct report *report, const struct weights *weights,
                           const bool *chosen)
{
    struct flat_table table = flat_table_build(report->blame, weights, BY_FUNCTION);
    struct call_graph graph = call_graph_build(report->blame, weights, false);
    struct json_object *functions = NULL;
    if (report->json) {
        put_metric(report->json, weights);
        functions = put_array(report->json, "functions");
    } else {
        print_opening(report);
        print_metric_heading(report, weights, "");
    }
    /* Of several that match, those without a value are not worth a line. */
    bool shown = false;
    for (const struct flat_row *row = table.rows.items; row < table.rows.items + table.rows.count;
         row++) {
        if (chosen[row->function] && (row->total.value || !shown)) {
            show_function(&(struct neighbourhood){report, weights, &graph, row}, functions);
            shown = true;
        }
    }
    call_graph_free(&graph);
    flat_table_free(&table);
}

bool report_callers(const struct report *report, struct error *error)
{
    struct blame *blame = report->blame;
    struct weights weights;
    if (!weights_select(&weights, blame, error))
        return false;
    bool *chosen = xcalloc(blame->index.functions.count, sizeof *chosen);
    bool found = blame_find_functions(blame, report->options->function, chosen);
    if (found) {
        blame_unfold(blame, chosen);
        show_functions(report, &weights, chosen);
    } else {
        error_set(error, "--function=%s matches no function", report->options->function);
        error->hint = "'massline report --view=flat --metric=calls' lists the functions";
    }
    free(chosen);
    weights_free(&weights);
    return found;
}
