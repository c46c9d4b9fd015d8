/* The output must match ms_print's to the byte, so the arithmetic is in doubles and in its order,
 * and its oddities stay: 1000 bytes are "0.977 KB", and rows keep their trailing blanks. */
#include "analyzer/render/massif_print.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/massif/massif.h"

static const char rule[] =
    "--------------------------------------------------------------------------------\n";

struct printer {
    const struct massif_print_options *options;
    const struct massif_source *source;
    FILE *stream;
    size_t peak;        /* The number that the last peak snapshot bears, or SIZE_MAX. */
    ARRAY(char) prefix; /* The lines of the tree that pass to the left of a node. */
};

static int64_t total_bytes(const struct massif_snapshot *snapshot)
{
    const int64_t *values = snapshot->values;
    return values[MASSIF_HEAP] + values[MASSIF_EXTRA] + values[MASSIF_STACKS];
}

static void print_heading(const struct printer *printer)
{
    FILE *stream = printer->stream;
    fprintf(stream, "%sCommand:            ", rule);
    text_put_printable(printer->source->command, printer->stream);
    fputs("\nMassif arguments:  ", stream);
    for (size_t i = 0; i < printer->source->descriptions.count; i++) {
        text_put_printable(printer->source->descriptions.items[i], printer->stream);
        fputc('\n', stream);
    }
    fputs("ms_print arguments:", stream);
    for (char *const *argument = printer->options->arguments; *argument; argument++) {
        fputc(' ', stream);
        text_put_printable(*argument, printer->stream);
    }
    fprintf(stream, "\n%s\n\n", rule);
}

struct axis_label {
    double value;
    int decimals;
    const char *unit;
};

static struct axis_label label_axis(double end, enum time_unit kind)
{
    enum { STEPS = 8 };
    static const char *const units[][STEPS + 1] = {
        [TIME_MS] = {"ms", "s", "h"},
        [TIME_BYTES] = {"B", "KB", "MB", "GB", "TB", "PB", "EB", "ZB", "YB"},
        [TIME_INSTRUCTIONS] = {"i", "ki", "Mi", "Gi", "Ti", "Pi", "Ei", "Zi", "Yi"}};
    if (end < 1000)
        return (struct axis_label){trunc(end), 0, units[kind][0]};
    int step = 1;
    double value = end / (kind == TIME_MS ? 1000 : 1024);
    if (kind == TIME_MS && value >= 3600) {
        value /= 3600;
        step++;
    }
    for (; kind != TIME_MS && value >= 1000 && step < STEPS; step++)
        value /= 1024;
    return (struct axis_label){value, 1 + (value < 100) + (value < 10), units[kind][step]};
}

struct chart {
    char *cells; /* Row by row, from the bottom. */
    int columns, rows;
    double end_time, top_bytes;
};

static int mark_rank(char mark)
{
    return (mark == ':') + 2 * (mark == '@') + 3 * (mark == '#');
}

/* Returns the bar's height. A time that ran backwards can put a column past the right edge. */
static int draw_bar(const struct chart *chart, int column, int64_t bytes, char mark)
{
    double row_bytes = chart->top_bytes / chart->rows;
    int height = 0;
    while (height < chart->rows && (double)bytes >= (height + 1) * row_bytes)
        height++;
    for (int row = 0; row < height && column < chart->columns; row++) {
        char *cell = &chart->cells[row * chart->columns + column];
        if (mark_rank(mark) > mark_rank(*cell))
            *cell = mark;
    }
    return height;
}

static void draw_snapshots(const struct printer *printer, const struct chart *chart)
{
    int last_column = 0;
    int last_height = 0;
    char last_mark = ':';
    for (size_t i = 0; i < printer->source->snapshots.count; i++) {
        const struct massif_snapshot *snapshot = &printer->source->snapshots.items[i];
        int column = (int)fmin(snapshot->time / chart->end_time * chart->columns, chart->columns);
        if (snapshot->time == chart->end_time)
            column = chart->columns - 1;
        for (int between = last_column + 1; last_height > 0 && between < column; between++)
            chart->cells[(last_height - 1) * chart->columns + between] = last_mark;
        last_mark = snapshot->kind == MASSIF_EMPTY ? ':' : '@';
        if (i == printer->peak)
            last_mark = '#';
        last_height = draw_bar(chart, column, total_bytes(snapshot), last_mark);
        last_column = column;
    }
}

static void print_cells_and_axes(const struct printer *printer, const struct chart *chart)
{
    FILE *stream = printer->stream;
    struct axis_label y = label_axis(chart->top_bytes, TIME_BYTES);
    struct axis_label x = label_axis(chart->end_time, printer->source->time_unit);
    fprintf(stream, "    %2s\n%5.*f^", y.unit, y.decimals, y.value);
    for (size_t row = (size_t)chart->rows; row-- > 0;)
        fprintf(stream, "%.*s\n%s", chart->columns, &chart->cells[row * (size_t)chart->columns],
                row > 0 ? "     |" : "   0 +");
    for (int column = 1; column < chart->columns; column++)
        fputc('-', stream);
    fprintf(stream, ">%s\n     0%*s%5.*f\n\n", x.unit, chart->columns > 5 ? chart->columns - 5 : 0,
            "", x.decimals, x.value);
}

static void print_chart(const struct printer *printer)
{
    const struct massif_source *source = printer->source;
    struct chart chart = {.columns = (int)printer->options->columns,
                          .rows = (int)printer->options->rows,
                          .end_time = source->snapshots.items[source->snapshots.count - 1].time,
                          .top_bytes = 1};
    if (chart.end_time == 0)
        chart.end_time = 1;
    for (size_t i = 0; i < source->snapshots.count; i++)
        chart.top_bytes = fmax(chart.top_bytes, (double)total_bytes(&source->snapshots.items[i]));
    size_t size = (size_t)chart.columns * (size_t)chart.rows;
    chart.cells = memset(xcalloc(size + 1, 1), ' ', size);
    draw_snapshots(printer, &chart);
    print_cells_and_axes(printer, &chart);
    free(chart.cells);
}

static void print_snapshot_list(const struct printer *printer)
{
    const struct massif_source *source = printer->source;
    fprintf(printer->stream, "Number of snapshots: %zu\n Detailed snapshots: [",
            source->snapshots.count);
    const char *separator = "";
    for (size_t i = 0; i < source->snapshots.count; i++) {
        if (source->snapshots.items[i].kind != MASSIF_EMPTY) {
            fprintf(printer->stream, "%s%zu%s", separator, i, i == printer->peak ? " (peak)" : "");
            separator = ", ";
        }
    }
    fputs("]\n\n", printer->stream);
}

/* Prints a number as it was spelled, with commas among its leading digits. */
static void print_cell(FILE *stream, const char *number, size_t width)
{
    size_t digits = strspn(number, "0123456789");
    size_t length = strlen(number) + (digits ? (digits - 1) / 3 : 0);
    fprintf(stream, " %*s", length < width ? (int)(width - length) : 0, "");
    for (; digits > 0; digits--) {
        fputc(*number++, stream);
        if (digits > 1 && digits % 3 == 1)
            fputc(',', stream);
    }
    fputs(number, stream);
}

static void print_titles(const struct printer *printer)
{
    char time[16];
    snprintf(time, sizeof time, "time(%s)", massif_time_units[printer->source->time_unit]);
    fprintf(printer->stream, "%s%3s %14s %16s %16s %13s %12s\n%s", rule, "n", time, "total(B)",
            "useful-heap(B)", "extra-heap(B)", "stacks(B)", rule);
}

static void print_row(FILE *stream, const struct massif_snapshot *snapshot)
{
    fprintf(stream, "%3s", snapshot->texts[MASSIF_NUMBER]);
    print_cell(stream, snapshot->texts[MASSIF_TIME], 14);
    fprintf(stream, " %16s", text_count(total_bytes(snapshot)).text);
    print_cell(stream, snapshot->texts[MASSIF_HEAP], 16);
    print_cell(stream, snapshot->texts[MASSIF_EXTRA], 13);
    print_cell(stream, snapshot->texts[MASSIF_STACKS], 12);
    fputc('\n', stream);
}

static double percent(int64_t bytes, int64_t total)
{
    return total ? 100 * (double)bytes / (double)total : 0;
}

static bool is_significant(const struct printer *printer, const struct massif_node *node,
                           int64_t total)
{
    return node->depth == 0 || percent(node->bytes, total) >= printer->options->threshold_percent;
}

/* Nodes at the first two levels have no prefix; each further level adds two characters. */
static void print_prefix(const struct printer *printer, size_t depth)
{
    if (depth > 1)
        fwrite(printer->prefix.items, 2, depth - 1, printer->stream);
}

static void print_share(const struct printer *printer, size_t depth, int64_t bytes, int64_t total)
{
    print_prefix(printer, depth);
    fprintf(printer->stream, "%s%05.2f%% (%sB)", depth ? "->" : "", percent(bytes, total),
            text_count(bytes).text);
}

/* Returns the node that follows this one's descendants. */
static const struct massif_node *print_subtree(struct printer *printer,
                                               const struct massif_node *node, int64_t total)
{
    FILE *stream = printer->stream;
    size_t depth = node->depth;
    bool shown = is_significant(printer, node, total);
    if (shown) {
        print_share(printer, depth, node->bytes, total);
        text_put_printable(node->label, printer->stream);
        fputc('\n', stream);
    }
    array_reserve(&printer->prefix, 2 * depth + 2);
    const struct massif_node *next = node + 1;
    uint32_t hidden = 0;
    uint64_t hidden_bytes = 0; /* Unsigned: nothing bounds the sum of a file's children. */
    for (uint32_t i = 0; i < node->child_count; i++) {
        printer->prefix.items[2 * depth] = i + 1 < node->child_count ? '|' : ' ';
        printer->prefix.items[2 * depth + 1] = ' ';
        if (!is_significant(printer, next, total)) {
            hidden++;
            hidden_bytes += (uint64_t)next->bytes;
        }
        next = print_subtree(printer, next, total);
    }
    if (shown && hidden > 0) {
        print_share(printer, depth + 1, (int64_t)hidden_bytes, total);
        fprintf(stream, " in %" PRIu32 "+ places, all below ms_print's threshold (%05.2f%%)\n",
                hidden, printer->options->threshold_percent);
    }
    if (shown && (hidden > 0 || node->child_count == 0)) {
        print_prefix(printer, depth + 1);
        fputc('\n', stream);
    }
    return next;
}

void massif_print(const struct profile *profile, const struct massif_print_options *options,
                  FILE *stream)
{
    struct massif_document document = massif_document_open(profile);
    const struct massif_snapshot *snapshots = document.source->snapshots.items;
    size_t count = document.source->snapshots.count;
    struct printer printer = {
        .options = options, .source = document.source, .stream = stream, .peak = SIZE_MAX};
    for (size_t i = 0; i < count; i++)
        if (snapshots[i].kind == MASSIF_PEAK)
            printer.peak = (size_t)snapshots[i].values[MASSIF_NUMBER];
    print_heading(&printer);
    print_chart(&printer);
    print_snapshot_list(&printer);
    for (size_t i = 0; i < count && !ferror(stream); i++) {
        if (i == 0 || snapshots[i - 1].kind != MASSIF_EMPTY)
            print_titles(&printer);
        print_row(stream, &snapshots[i]);
        struct massif_tree tree = massif_document_tree(&document, i);
        if (tree.count > 0)
            print_subtree(&printer, tree.nodes, total_bytes(&snapshots[i]));
    }
    array_free(&printer.prefix);
    massif_document_close(&document);
}
