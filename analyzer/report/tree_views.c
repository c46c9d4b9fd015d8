#include <math.h>

#include "analyzer/analysis/call_tree.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

/* Up to this many stacks, a whole tree can be read. */
enum { FEW_STACKS = 500 };
static const double usual_threshold_percent = 0.5;

/* A node whose children are being printed. */
struct branch {
    const struct call_node *node;
    int64_t unprinted; /* Of its children's totals, the pruned ones included. */
};

struct tree_printer {
    const struct report *report;
    const struct weights *weights;
    ARRAY(struct branch) path;
    bool pruned;
};

/* Starts the line of a child of the innermost branch. Very deep levels are numbered instead. */
static void start_child(struct tree_printer *printer, int64_t value)
{
    struct terminal *terminal = printer->report->terminal;
    struct branch *path = printer->path.items;
    size_t depth = printer->path.count;
    size_t drawn = (size_t)terminal->width / 5;
    path[depth - 1].unprinted -= value;
    terminal_print(terminal, STYLE_STRONG, "%12s", text_value(printer->weights->unit, value).text);
    terminal_print(terminal, STYLE_FAINT, " %7s  ",
                   text_percent(value, printer->weights->total).text);
    for (size_t level = 1; level + 1 < depth && level < drawn; level++)
        terminal_print(terminal, STYLE_FAINT, "%s ",
                       path[level].unprinted ? terminal_glyph(terminal, "│", "|") : " ");
    if (depth > drawn + 1)
        terminal_print(terminal, STYLE_FAINT, "[%zu] ", depth);
    else if (depth > 1)
        terminal_print(terminal, STYLE_FAINT, "%s ",
                       path[depth - 1].unprinted ? terminal_glyph(terminal, "├", "+")
                                                 : terminal_glyph(terminal, "└", "`"));
}

static void close_branches(struct tree_printer *printer, size_t depth)
{
    for (; printer->path.count > depth; printer->path.count--) {
        const struct call_node *node = printer->path.items[printer->path.count - 1].node;
        if (!node->pruned_count)
            continue;
        start_child(printer, node->pruned);
        terminal_print(printer->report->terminal, STYLE_FAINT, "%s smaller",
                       text_count(node->pruned_count).text);
        terminal_end_line(printer->report->terminal);
        printer->pruned = true;
    }
}

static void print_node(struct tree_printer *printer, const struct call_node *node)
{
    struct terminal *terminal = printer->report->terminal;
    const struct blame *blame = printer->report->blame;
    start_child(printer, node->total);
    char *location = blame_location_text(blame, node->call_site);
    print_name_and_location(terminal, STYLE_PLAIN, blame_function_name(blame, node->call_site),
                            location);
    free(location);
    if (printer->report->options->view == VIEW_TOP_DOWN && node->self && node->self < node->total)
        terminal_print(terminal, STYLE_FAINT, "  self %s",
                       text_value(printer->weights->unit, node->self).text);
    terminal_end_line(terminal);
}

static void print_tree(const struct report *report, const struct weights *weights,
                       const struct call_tree *tree)
{
    struct tree_printer printer = {.report = report, .weights = weights};
    print_opening(report);
    print_metric_heading(report, weights,
                         report->options->view == VIEW_TOP_DOWN
                             ? "; under each function, those that it calls"
                             : "; under each function, its callers");
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        close_branches(&printer, node->depth);
        if (printer.path.count)
            print_node(&printer, node);
        array_push(&printer.path, (struct branch){node, node->total - node->self});
    }
    close_branches(&printer, 0);
    array_free(&printer.path);
    print_missing_names(report);
    if (printer.pruned)
        print_heading(report->terminal, "Not shown",
                      "the smaller branches; --threshold=0 --top=0 shows all");
}

static void put_tree(const struct report *report, const struct weights *weights,
                     const struct call_tree *tree)
{
    put_metric(report->json, weights);
    put_number(report->json, "pruned", tree->nodes.items[0].pruned);
    struct json_object *nodes = put_array(report->json, "nodes");
    for (size_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        struct json_object *object = put_object(nodes, NULL);
        put_call_site(object, report->blame, node->call_site);
        put_figure(object, "parent", node->parent ? node->parent - 1 : UNMEASURED);
        put_number(object, "depth", node->depth - 1);
        put_number(object, "total", node->total);
        put_number(object, "self", node->self);
        put_number(object, "pruned", node->pruned);
    }
}

static int64_t least_value(const struct report *report, const struct weights *weights)
{
    double percent = report->options->threshold_percent;
    if (percent < 0) {
        size_t stacks = 0;
        for (size_t i = 0; i < report->profile->sites.count; i++)
            stacks += weights->values[i] != 0;
        percent = stacks > FEW_STACKS ? usual_threshold_percent : 0;
    }
    return (int64_t)ceil((double)weights->total * percent / 100);
}

bool report_tree(const struct report *report, struct error *error)
{
    struct weights weights;
    if (!weights_select(&weights, report->blame, error))
        return false;
    int64_t least = least_value(report, &weights);
    struct call_tree tree = report->options->view == VIEW_TOP_DOWN
                                ? call_tree_top_down(report->blame, &weights, least)
                                : call_tree_bottom_up(report->blame, &weights, least);
    call_tree_limit_children(&tree, selectors_limit(&report->options->selectors, SIZE_MAX));
    if (report->json)
        put_tree(report, &weights, &tree);
    else
        print_tree(report, &weights, &tree);
    call_tree_free(&tree);
    weights_free(&weights);
    return true;
}

/* The callers and callees of one function. */

struct neighbourhood {
    const struct report *report;
    const struct weights *weights;
    const struct call_graph *callers, *callees;
    const struct flat_row *row;
};

/* Returns the call site at the edge's other end, or NO_ID if the edge is not on that side. */
static uint32_t neighbour(const struct neighbourhood *around, const struct call_edge *edge,
                          bool callers)
{
    const struct call_site *call_sites = around->report->blame->call_sites;
    if (call_sites[callers ? edge->callee : edge->caller].function != around->row->function)
        return NO_ID;
    return callers ? edge->caller : edge->callee;
}

static void print_neighbour(const struct neighbourhood *around, uint32_t call_site, int64_t value)
{
    struct terminal *terminal = around->report->terminal;
    const struct blame *blame = around->report->blame;
    terminal_print(terminal, STYLE_STRONG, "%12s", text_value(around->weights->unit, value).text);
    terminal_print(terminal, STYLE_FAINT, " %7s  ",
                   text_percent(value, around->row->total.value).text);
    char *where = blame_location_text(blame, call_site);
    print_name_and_location(terminal, STYLE_PLAIN, blame_function_name(blame, call_site), where);
    terminal_end_line(terminal);
    free(where);
}

/* Adds to `array` if there is one. */
static void show_side(const struct neighbourhood *around, bool callers, struct json_object *array)
{
    struct terminal *terminal = around->report->terminal;
    size_t limit = selectors_limit(&around->report->options->selectors, SIZE_MAX);
    size_t count = 0;
    const struct call_graph *graph = callers ? around->callers : around->callees;
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct call_edge *edge = &graph->edges.items[i];
        uint32_t call_site = neighbour(around, edge, callers);
        if (call_site == NO_ID || count++ >= limit)
            continue;
        if (array) {
            struct json_object *object = put_object(array, NULL);
            put_call_site(object, around->report->blame, call_site);
            put_number(object, "value", edge->value);
            continue;
        }
        if (count == 1)
            terminal_paragraph(terminal, STYLE_FAINT, callers ? "Callers" : "Callees");
        print_neighbour(around, call_site, edge->value);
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
        print_name_and_location(terminal, STYLE_HEADING, row->name, row->detail);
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
    /* A script gets one entry for each caller, and a reader one for each calling line. */
    struct call_graph callers = call_graph_build(report->blame, weights, !report->json);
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
            show_function(&(struct neighbourhood){report, weights, &callers, &graph, row},
                          functions);
            shown = true;
        }
    }
    call_graph_free(&callers);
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
