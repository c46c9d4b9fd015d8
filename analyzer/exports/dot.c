/* A call graph for Graphviz. Nodes also carry exact `self` and `total` attributes. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyzer/analysis/call_tree.h"
#include "analyzer/analysis/flat.h"
#include "analyzer/exports/exports.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"

/* More than this is slow to lay out, and of no use to look at. */
enum { USUAL_NODES = 80, EDGES_PER_NODE = 3, LONGEST_LABEL = 4000 };

static void write_label_text(FILE *stream, const char *text)
{
    char *start = xstrndup(text, LONGEST_LABEL);
    char *clean = export_text(start);
    for (const char *at = clean; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', stream);
        fputc(*at, stream);
        if (*at == '&') /* Graphviz expands entities even in plain labels. */
            fputs("amp;", stream);
    }
    free(clean);
    free(start);
}

static double share(const struct weights *weights, int64_t value)
{
    return weights->total ? (double)value / (double)weights->total : 0;
}

static void write_node(FILE *stream, const struct weights *weights, const struct flat_row *row)
{
    int64_t self = row->self.value;
    int64_t total = row->total.value;
    fprintf(stream, "  f%" PRIu32 " [label=\"", row->function);
    write_label_text(stream, row->name);
    if (*row->detail) {
        fputs("\\n", stream);
        write_label_text(stream, row->detail);
    }
    if (self)
        fprintf(stream, "\\nself %s (%s)", text_value(weights->unit, self).text,
                text_percent(self, weights->total).text);
    if (total != self)
        fprintf(stream, "\\ntotal %s (%s)", text_value(weights->unit, total).text,
                text_percent(total, weights->total).text);
    fprintf(stream,
            "\", self=%" PRId64 ", total=%" PRId64 ", fontsize=%.0f, fillcolor=\"0.05 %.2f 1\"];\n",
            self, total, 10 + 14 * sqrt(share(weights, self)), 0.6 * share(weights, total));
}

static int compare_totals(const void *left, const void *right)
{
    const struct flat_row *a = left;
    const struct flat_row *b = right;
    if (a->total.value != b->total.value)
        return a->total.value > b->total.value ? -1 : 1;
    return (a->function > b->function) - (a->function < b->function);
}

/* Half of the nodes go to those that hold most themselves, and the rest to the largest totals. One
 * more stands for all the others. Returns a flag for each function: is it drawn? */
static bool *write_nodes(FILE *stream, const struct blame *blame, const struct weights *weights,
                         size_t limit)
{
    struct flat_table table = flat_table_build(blame, weights, BY_FUNCTION);
    flat_table_drop_empty(&table);
    struct flat_row *rows = table.rows.items;
    size_t holders = 0;
    while (holders < table.rows.count && holders <= (limit - 1) / 2 && rows[holders].self.value)
        holders++;
    qsort(rows + holders, table.rows.count - holders, sizeof *rows, compare_totals);
    bool *drawn = xcalloc(blame->index.functions.count, sizeof *drawn);
    struct flat_row others = {.detail = "", .function = NO_ID};
    for (size_t i = 0; i < table.rows.count; i++) {
        drawn[rows[i].function] = i < limit;
        if (i < limit)
            write_node(stream, weights, &rows[i]);
        else
            others.total.value = others.self.value += rows[i].self.value;
    }
    if (table.rows.count > limit) {
        others.name = xasprintf("(%zu other functions)", table.rows.count - limit);
        write_node(stream, weights, &others);
        free(others.name);
    }
    flat_table_free(&table);
    return drawn;
}

static void write_edges(FILE *stream, const struct blame *blame, const struct weights *weights,
                        const bool *drawn, size_t node_limit)
{
    struct call_graph graph = call_graph_build(blame, weights, false);
    bool *reached = xcalloc(blame->index.functions.count, sizeof *reached);
    for (size_t i = 0, count = 0; i < graph.edges.count; i++) {
        const struct call_edge *edge = &graph.edges.items[i];
        uint32_t caller = blame->call_sites[edge->caller].function;
        uint32_t callee = blame->call_sites[edge->callee].function;
        bool crowded = count / EDGES_PER_NODE >= node_limit;
        if (!drawn[caller] || !drawn[callee] || (crowded && reached[callee]))
            continue;
        count++;
        reached[callee] = true;
        fprintf(stream, "  f%" PRIu32 " -> f%" PRIu32 " [label=\" %s\", penwidth=%.1f];\n", caller,
                callee, text_value(weights->unit, edge->value).text,
                1 + 4 * share(weights, edge->value));
    }
    free(reached);
    call_graph_free(&graph);
}

void export_dot(const struct blame *blame, const struct weights *weights, FILE *stream)
{
    char *command = command_text(blame->profile);
    fputs("digraph massline {\n  label=\"", stream);
    write_label_text(stream, command);
    free(command);
    fprintf(stream, "\\n%s: %s", weights_title(weights).text,
            text_value(weights->unit, weights->total).text);
    if (weights->margin != UNMEASURED)
        fprintf(stream, "%s, an estimate", text_margin(weights->unit, weights->margin).text);
    else if (weights->unit != UNIT_COUNT)
        fprintf(stream, " (%" PRId64 " bytes)", weights->total);
    fputs("\";\n  labelloc=t;\n  fontname=sans;\n"
          "  node [shape=box, style=filled, fontname=sans];\n"
          "  edge [fontname=sans, fontsize=10, color=gray40];\n",
          stream);
    size_t limit = selectors_limit(blame->selectors, USUAL_NODES);
    bool *drawn = write_nodes(stream, blame, weights, limit);
    write_edges(stream, blame, weights, drawn, limit);
    free(drawn);
    fputs("}\n", stream);
}
