#include "analyzer/render/ranking_print.h"

#include <string.h>

#include "analyzer/render/quantities.h"
#include "analyzer/render/view_json.h"

enum { VALUE_COLUMNS = 12, NAME_COLUMN = 22, INDENT = 2, SHORTEST_NAME = 16, LONGEST_LINK = 48 };
enum { SPECK_FRACTION = 2000, MINOR_FRACTION = 100, USUAL_LINES = 3 };

struct printer {
    struct terminal *terminal;
    const struct blame *blame;
    const struct weights *weights;
    size_t limit, left_out;
    const struct ranking_footnote *footnote;
};

void print_name_and_location(struct terminal *terminal, enum style style, const char *name,
                             const char *location)
{
    int room = terminal_room(terminal) - (*location ? terminal_columns(location) + 2 : 0);
    terminal_print_name(terminal, style, name, room > SHORTEST_NAME ? room : SHORTEST_NAME);
    if (*location && terminal_room(terminal) > 8) {
        terminal_move_to(terminal, terminal->column + 2);
        terminal_print_name(terminal, STYLE_PLAIN, location, terminal_room(terminal));
    }
}

/* What follows a link's name: its line, and its share where the paths part. The caller frees it. */
static char *link_details(const struct blame *blame, const struct ranking_entry *entry,
                          size_t position)
{
    const struct chain_link *link = &entry->chain[position];
    int64_t whole = entry->figures.value;
    int64_t before = position ? entry->chain[position - 1].value : whole;
    char *location = blame->call_sites[link->call_site].file
                         ? blame_location_text(blame, link->call_site)
                         : xstrdup("");
    char *details = concat(*location ? " " : "", location, NULL);
    free(location);
    if (before - link->value > before / 20)
        details =
            reconcat(details, details, " (", text_percent(link->value, whole).text, ")", NULL);
    return details;
}

void chain_print(struct terminal *terminal, const struct blame *blame,
                 const struct ranking_entry *entry, int column)
{
    const char *arrow = terminal_glyph(terminal, "←", "<-");
    int arrow_columns = terminal_columns(arrow) + 2;
    size_t shown = 0;
    for (bool fits = true; fits && shown < entry->chain_length;) {
        const char *name = blame_function_name(blame, entry->chain[shown].call_site);
        char *details = link_details(blame, entry, shown);
        int columns = terminal_columns(name) < LONGEST_LINK ? terminal_columns(name) : LONGEST_LINK;
        terminal_move_to(terminal, column - 1);
        int room = terminal_room(terminal) - arrow_columns - terminal_columns(details);
        fits = !shown || columns <= room;
        if (fits) {
            terminal_print(terminal, STYLE_FAINT, " %s ", arrow);
            room = room > SHORTEST_NAME ? room : SHORTEST_NAME;
            terminal_print_name(terminal, STYLE_PLAIN, name, columns < room ? columns : room);
            terminal_print(terminal, STYLE_FAINT, "%s", details);
            shown++;
        }
        free(details);
    }
    if ((shown < entry->chain_length || entry->chain_continues) &&
        terminal_room(terminal) >= arrow_columns + 3)
        terminal_print(terminal, STYLE_FAINT, " %s %s", arrow,
                       terminal_glyph(terminal, "…", "..."));
    if (shown)
        terminal_end_line(terminal);
}

/* Takes over the remark. One that is too long for the line starts another if it `must_show`. */
static void add_remark(struct terminal *terminal, char *remark, int column, bool must_show)
{
    bool fits = terminal_columns(remark) + 2 <= terminal_room(terminal);
    if (!fits && must_show)
        terminal_end_line(terminal);
    if (fits || must_show) {
        terminal_move_to(terminal, fits ? terminal->column + 2 : column);
        terminal_print(terminal, STYLE_FAINT, "%s", remark);
    }
    free(remark);
}

/* Drops a short name's outer scopes, until it fits or has none. */
static const char *fit_scopes(const char *name, int room)
{
    for (const char *at = name; *at && terminal_columns(name) > room; at++) {
        if (*at == '(' || (*at == '<' && at[1] != '>'))
            break;
        if (at[0] == ':' && at[1] == ':')
            name = at + 2;
    }
    return name;
}

/* The other figures that help to read this metric, or NULL. The caller frees it. */
static char *figures_remark(const struct printer *printer, const struct figures *figures)
{
    const int64_t *measures = figures->measures;
    int64_t calls = measures[MEASURE_ALLOCATIONS];
    if (printer->blame->profile->totals[MEASURE_ALLOCATIONS] == UNMEASURED ||
        printer->weights->snapshot != NOT_GIVEN)
        return NULL;
    switch (printer->weights->metric) {
    case METRIC_LIVE:
        return xasprintf("%s block%s: %s allocated, %s freed",
                         text_count(measures[MEASURE_LIVE_BLOCKS]).text,
                         plural(measures[MEASURE_LIVE_BLOCKS]), text_count(calls).text,
                         text_count(measures[MEASURE_FREES]).text);
    case METRIC_LOST:
        return xasprintf("of %s live", text_bytes(measures[MEASURE_LIVE_BYTES]).text);
    case METRIC_PINNED:
        return xasprintf("by %s in %s block%s", text_bytes(measures[MEASURE_LIVE_BYTES]).text,
                         text_count(measures[MEASURE_LIVE_BLOCKS]).text,
                         plural(measures[MEASURE_LIVE_BLOCKS]));
    case METRIC_GROWTH:
        if (!calls && !measures[MEASURE_LIVE_BYTES]) /* It is a mapping. */
            return NULL;
        if (!measures[MEASURE_LIVE_BYTES])
            return xstrdup("all freed by the end");
        return xasprintf("%s live at the end", text_bytes(measures[MEASURE_LIVE_BYTES]).text);
    case METRIC_CALLS:
        return xasprintf("mean %s",
                         text_bytes(measures[MEASURE_ALLOCATED_BYTES] / (calls ? calls : 1)).text);
    case METRIC_ALLOCATED:
        return xasprintf("in %s call%s", text_count(calls).text, plural(calls));
    default:
        return NULL;
    }
}

/* A wrapper's first line should already say for whom it works. The caller frees the result. */
static char *breakdown_remark(const struct blame *blame, const struct ranking_entry *entry)
{
    const struct ranking_entry *largest = &entry->callers.items[0];
    if (largest->figures.value <= entry->figures.value / 2)
        return xstrdup("by caller:");
    return xasprintf(
        "%s for %s:", largest->figures.value == entry->figures.value ? "all" : "mostly",
        blame_function_name(blame, largest->call_site));
}

static void print_value(const struct printer *printer, int64_t value, enum style style, int depth,
                        bool last)
{
    struct terminal *terminal = printer->terminal;
    terminal_print(terminal, style, "%*s", VALUE_COLUMNS,
                   text_value(printer->weights->unit, value).text);
    terminal_print(terminal, STYLE_FAINT, " %7s",
                   text_percent(value, printer->weights->total).text);
    terminal_move_to(terminal, NAME_COLUMN + (depth ? depth - 1 : 0) * INDENT);
    if (depth)
        terminal_print(terminal, STYLE_FAINT, "%s ",
                       last ? terminal_glyph(terminal, "└", "`")
                            : terminal_glyph(terminal, "├", "+"));
}

/* True if the function's figures read the same as those of its largest line, so that one row serves
 * for both. */
static bool reads_as_one_line(const struct printer *printer, const struct ranking_entry *entry)
{
    enum unit unit = printer->weights->unit;
    int64_t whole = entry->figures.value, largest = entry->lines.items->figures.value;
    return whole == largest ||
           (!small_entries_matter(printer->weights) && printer->limit < SIZE_MAX &&
            strcmp(text_value(unit, whole).text, text_value(unit, largest).text) == 0);
}

/* Unless --top asks for them, the lines of library code and of minor functions get no rows. */
static bool lists_lines(const struct printer *printer, const struct ranking_entry *entry)
{
    return printer->blame->selectors->top != NOT_GIVEN ||
           (!printer->blame->call_sites[entry->lines.items->call_site].folded &&
            (small_entries_matter(printer->weights) ||
             entry->figures.value >= printer->weights->total / MINOR_FRACTION));
}

/* One line, such as a wrapper's call of mmap, may make memory of several kinds. False if not. */
static bool add_kinds_remark(struct terminal *terminal, const struct value_by_kind *kinds,
                             int64_t value, int column)
{
    enum { MINOR_KIND_FRACTION = 20 };
    char *text = NULL;
    int count = 0;
    for (enum site_kind kind = SITE_HEAP; kind <= SITE_FILE_MAPPING; kind++)
        if (kinds->of[kind] > 0 && kinds->of[kind] > value / MINOR_KIND_FRACTION)
            text = reconcat(text, text ? text : "", count++ ? ", " : "",
                            text_bytes(kinds->of[kind]).text, " ",
                            kind == SITE_HEAP ? "heap" : site_kind_notes[kind], NULL);
    if (count > 1)
        add_remark(terminal, text, column, true);
    else
        free(text);
    return count > 1;
}

static void add_call_remarks(const struct printer *printer, const struct figures *figures,
                             const struct value_by_kind *kinds, uint32_t via_function,
                             uint32_t site, int column)
{
    struct terminal *terminal = printer->terminal;
    char *remark = figures_remark(printer, figures);
    bool must_show = printer->weights->metric == METRIC_LIVE;
    int room = terminal_room(terminal) - 6 - (remark ? terminal_columns(remark) + 2 : 0);
    const char *via =
        via_function == NO_ID ? NULL : fit_scopes(printer->blame->names[via_function], room);
    /* That is what a suppression begins with, and what says how to free the block. */
    if (!via && printer->weights->metric == METRIC_LOST)
        via = callee_name(printer->blame->profile, site);
    if (!add_kinds_remark(terminal, kinds, figures->value, column) && via &&
        (!must_show || terminal_columns(via) <= room))
        add_remark(terminal, xasprintf("via %s", via), column, false);
    if (remark)
        add_remark(terminal, remark, column, must_show);
}

static void print_lines(struct printer *printer, const struct ranking_entry *entry, int depth,
                        int column)
{
    struct terminal *terminal = printer->terminal;
    const struct blame *blame = printer->blame;
    size_t limit = blame->selectors->top > USUAL_LINES || printer->limit == SIZE_MAX
                       ? printer->limit
                       : USUAL_LINES;
    size_t shown = entry->lines.count - 1 <= limit ? entry->lines.count : limit;
    int64_t rest = entry->figures.value;
    for (const struct ranking_line *line = entry->lines.items; line < entry->lines.items + shown;
         line++) {
        char *location = blame_location_text(blame, line->call_site);
        print_value(printer, line->figures.value, STYLE_PLAIN, 0, false);
        terminal_move_to(terminal, column);
        terminal_print(terminal, STYLE_FAINT, "at ");
        terminal_print_name(terminal, STYLE_PLAIN, *location ? location : "(no line)",
                            terminal_room(terminal));
        uint32_t stack = blame->profile->sites.items[line->largest_site].stack;
        add_call_remarks(printer, &line->figures, &line->kinds,
                         depth ? NO_ID : blame_via(blame, stack), line->largest_site,
                         column + INDENT);
        terminal_end_line(terminal);
        rest -= line->figures.value;
        free(location);
    }
    if (shown == entry->lines.count)
        return;
    printer->left_out += entry->lines.count - shown;
    print_value(printer, rest, STYLE_FAINT, 0, false);
    terminal_move_to(terminal, column);
    terminal_print(terminal, STYLE_FAINT, "at %s more lines",
                   text_count((int64_t)(entry->lines.count - shown)).text);
    terminal_end_line(terminal);
}

static void print_entry(struct printer *printer, const struct ranking_entry *entry, int depth)
{
    struct terminal *terminal = printer->terminal;
    const struct blame *blame = printer->blame;
    const struct ranking_line *largest = entry->lines.items;
    int column = NAME_COLUMN + (depth + 1) * INDENT;
    bool is_one_line = reads_as_one_line(printer, entry);
    bool has_rows = !is_one_line && lists_lines(printer, entry);
    char *location =
        blame_location_text(blame, is_one_line ? largest->call_site : entry->call_site);
    print_name_and_location(terminal, STYLE_STRONG, blame_function_name(blame, entry->call_site),
                            location);
    free(location);
    if (entry->callers.count) {
        if (!add_kinds_remark(terminal, &entry->kinds, entry->figures.value, column) &&
            entry->via != NO_ID && is_mapping_note(blame->names[entry->via]))
            add_remark(terminal, xasprintf("via %s", blame->names[entry->via]), column, true);
        if (!has_rows)
            add_remark(terminal, breakdown_remark(blame, entry), column, false);
    } else if (blame->call_sites[largest->call_site].folded &&
               blame_function(blame, entry->call_site)->kind == FRAME_CODE) {
        add_remark(terminal, xstrdup("library code, with none of yours on the stack"), column,
                   false);
    } else {
        if (entry->region != NO_ID)
            add_remark(terminal, xasprintf("[%s]", blame->names[entry->region]), column, true);
        if (!has_rows)
            add_call_remarks(printer, is_one_line ? &largest->figures : &entry->figures,
                             &entry->kinds, entry->via, largest->largest_site, column);
    }
    terminal_end_line(terminal);
    if (has_rows)
        print_lines(printer, entry, depth, column);
    if (has_rows && entry->callers.count) {
        char *remark = breakdown_remark(blame, entry);
        terminal_move_to(terminal, column - INDENT);
        terminal_print_name(terminal, STYLE_FAINT, remark, terminal_room(terminal));
        terminal_end_line(terminal);
        free(remark);
    }
    chain_print(terminal, blame, entry, column);
    if (depth == 0 && printer->footnote)
        printer->footnote->print(printer->footnote->context, entry, column);
}

/* Unless --top asks for them, specks get no line of their own past the first few functions. */
static size_t entries_worth_showing(const struct printer *printer, const struct ranking *ranking,
                                    int depth)
{
    size_t count = nested_limit(printer->limit, depth);
    if (count > ranking->count)
        count = ranking->count;
    if (printer->blame->selectors->top != NOT_GIVEN || small_entries_matter(printer->weights))
        return count;
    while (count > (depth ? 1 : 4) &&
           ranking->items[count - 1].figures.value < printer->weights->total / SPECK_FRACTION)
        count--;
    return count;
}

static void print_level(struct printer *printer, const struct ranking *ranking, int depth)
{
    size_t hidden_count = ranking->hidden_count;
    int64_t hidden_value = ranking->hidden_value;
    size_t limit = entries_worth_showing(printer, ranking, depth);
    for (size_t i = 0; i < ranking->count; i++) {
        const struct ranking_entry *entry = &ranking->items[i];
        if (i >= limit) {
            hidden_count++;
            hidden_value += entry->figures.value;
            continue;
        }
        print_value(printer, entry->figures.value, depth ? STYLE_PLAIN : STYLE_STRONG, depth,
                    i + 1 == ranking->count && !hidden_count);
        print_entry(printer, entry, depth);
        print_level(printer, &entry->callers, depth + 1);
    }
    if (!hidden_count)
        return;
    printer->left_out += hidden_count;
    print_value(printer, hidden_value, STYLE_FAINT, depth, true);
    terminal_print(printer->terminal, STYLE_FAINT, "%s more %s%s",
                   text_count((int64_t)hidden_count).text, depth ? "caller" : "function",
                   plural((int64_t)hidden_count));
    terminal_end_line(printer->terminal);
}

size_t ranking_print(struct terminal *terminal, const struct blame *blame,
                     const struct weights *weights, const struct ranking *ranking, size_t limit,
                     const struct ranking_footnote *footnote)
{
    struct printer printer = {terminal, blame, weights, .limit = limit, .footnote = footnote};
    print_level(&printer, ranking, 0);
    return printer.left_out;
}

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
