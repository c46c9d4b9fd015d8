#include "analyzer/compare/print.h"

#include <string.h>

#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"

struct printer {
    struct terminal *terminal;
    const struct comparison *comparison;
    size_t limit;
    bool only_growth;
};

static int64_t change_of(const int64_t values[SIDES])
{
    return values[SIDE_NEW] - values[SIDE_OLD];
}

struct short_text comparison_title(const struct comparison *comparison)
{
    if (comparison->metric == METRIC_LIVE && comparison->snapshots[SIDE_NEW] == NOT_GIVEN &&
        comparison->is_running)
        return (struct short_text){"Live bytes"};
    struct short_text title;
    if (comparison->snapshots[SIDE_NEW] == NOT_GIVEN)
        snprintf(title.text, sizeof title.text, "%s", metric_infos[comparison->metric].title);
    else
        snprintf(title.text, sizeof title.text, "Snapshots %d to %d",
                 (int)comparison->snapshots[SIDE_OLD], (int)comparison->snapshots[SIDE_NEW]);
    return title;
}

struct short_text text_change(enum unit unit, int64_t change)
{
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%s%.30s", change > 0 ? "+" : "",
             text_value(unit, change).text);
    return result;
}

char *change_text(const struct terminal *terminal, enum unit unit, const int64_t values[SIDES])
{
    int64_t change = change_of(values);
    if (!change)
        return concat(text_value(unit, values[SIDE_OLD]).text, ", unchanged", NULL);
    char *text = xasprintf("%s %s %s, %s", text_value(unit, values[SIDE_OLD]).text,
                           terminal_glyph(terminal, "→", "->"),
                           text_value(unit, values[SIDE_NEW]).text, text_change(unit, change).text);
    if (!values[SIDE_OLD])
        return text;
    return reconcat(text, text, " (", text_percent(llabs(change), values[SIDE_OLD]).text,
                    change > 0 ? " more)" : " less)", NULL);
}

/* Names the callers for as long as all the change came one way. */
static void print_sole_callers(const struct printer *printer, const struct difference *difference)
{
    const struct difference *differences = printer->comparison->differences.items;
    struct terminal *terminal = printer->terminal;
    while (difference->first_child != NO_ID) {
        difference = &differences[difference->first_child];
        if (difference->next_sibling != NO_ID ||
            terminal_columns(difference->name) + 4 > terminal_room(terminal))
            return;
        terminal_print(terminal, STYLE_FAINT, " %s %s", terminal_glyph(terminal, "←", "<-"),
                       difference->name);
    }
}

/* "a.c:7", with a mark if that line is no longer there. The caller frees it. */
static char *where_text(const struct difference *difference)
{
    return concat(difference->where, difference->is_old_line ? " (old)" : "", NULL);
}

static void print_difference(const struct printer *printer, const struct difference *difference,
                             int depth)
{
    struct terminal *terminal = printer->terminal;
    enum unit unit = printer->comparison->unit;
    int64_t change = change_of(difference->values);
    terminal_print(terminal, change > 0 ? STYLE_ALERT : STYLE_GOOD, "%13s",
                   text_change(unit, change).text);
    terminal_print(terminal, STYLE_FAINT, " to %-10s",
                   text_value(unit, difference->values[SIDE_NEW]).text);
    if (printer->comparison->has_blocks)
        terminal_print(terminal, STYLE_PLAIN, " %7s block%s",
                       text_change(UNIT_COUNT, change_of(difference->blocks)).text,
                       llabs(change_of(difference->blocks)) == 1 ? " " : "s");
    terminal_move_to(terminal, terminal->column + 2 * (depth ? depth : 1));
    char *where = where_text(difference);
    if (difference->is_line) {
        terminal_print(terminal, STYLE_FAINT, "  at ");
        terminal_print_name(terminal, STYLE_PLAIN, *where ? where : "(no line)",
                            terminal_room(terminal));
    } else {
        if (depth)
            terminal_print(terminal, STYLE_FAINT, "%s ", terminal_glyph(terminal, "←", "<-"));
        print_name_and_location(terminal, STYLE_STRONG, difference->name, where);
    }
    free(where);
    if (!difference->broken_down)
        print_sole_callers(printer, difference);
    terminal_end_line(terminal);
}

static bool grew(const struct comparison *comparison, const struct difference *difference)
{
    const struct difference *differences = comparison->differences.items;
    for (uint32_t id = difference->broken_down ? difference->first_child : NO_ID; id != NO_ID;
         id = differences[id].next_sibling)
        if (grew(comparison, &differences[id]))
            return true;
    return change_of(difference->values) > 0;
}

static void print_rest(const struct printer *printer, int64_t change, int depth, const char *text)
{
    terminal_print(printer->terminal, STYLE_FAINT, "%13s%*s%s",
                   text_change(printer->comparison->unit, change).text,
                   (printer->comparison->has_blocks ? 31 : 16) + 2 * depth, "", text);
    terminal_end_line(printer->terminal);
}

static const char *row_noun(const struct comparison *comparison, const struct difference *row,
                            size_t count)
{
    if (row->parent == NO_ID && comparison->grouping == BY_LIBRARY && count > 1)
        return "librarie";
    return row->is_line           ? "line"
           : row->parent != NO_ID ? "caller"
                                  : grouping_names[comparison->grouping];
}

/* `change` is that of what the rows divide up. */
static void print_siblings(const struct printer *printer, uint32_t first, int64_t change, int depth)
{
    const struct comparison *comparison = printer->comparison;
    const struct difference *differences = comparison->differences.items;
    size_t limit = nested_limit(printer->limit, depth);
    size_t count = 0;
    int64_t hidden_change = 0;
    for (uint32_t id = first; id != NO_ID; id = differences[id].next_sibling) {
        const struct difference *row = &differences[id];
        change -= change_of(row->values);
        if (printer->only_growth && !grew(comparison, row))
            continue;
        if (count++ >= limit) {
            hidden_change += change_of(row->values);
            continue;
        }
        print_difference(printer, row, depth);
        if (row->line_count > 1 && row->first_line != NO_ID)
            print_siblings(printer, row->first_line, change_of(row->values), depth);
        if (row->broken_down)
            print_siblings(printer, row->first_child, change_of(row->values), depth + 1);
    }
    int indent = depth + (first != NO_ID && differences[first].is_line);
    if (count > limit) {
        char *text = xasprintf("%zu more %s%s; --top=0 shows all", count - limit,
                               row_noun(comparison, &differences[first], count - limit),
                               plural((int64_t)(count - limit)));
        print_rest(printer, hidden_change, indent, text);
        free(text);
    }
    if (change && !printer->only_growth && comparison->margin != UNMEASURED)
        print_rest(printer, change, indent, "the rest, each within the noise of sampling");
}

void comparison_print(struct terminal *terminal, const struct comparison *comparison, size_t limit,
                      bool only_growth)
{
    print_siblings(&(struct printer){terminal, comparison, limit, only_growth}, comparison->first,
                   change_of(comparison->totals), 0);
}

static void put_sides(struct json_object *object, const struct comparison *comparison,
                      const int64_t values[SIDES], const int64_t blocks[SIDES])
{
    put_number(object, "old", values[SIDE_OLD]);
    put_number(object, "new", values[SIDE_NEW]);
    put_number(object, "change", change_of(values));
    put_figure(object, "old_blocks", comparison->has_blocks ? blocks[SIDE_OLD] : UNMEASURED);
    put_figure(object, "new_blocks", comparison->has_blocks ? blocks[SIDE_NEW] : UNMEASURED);
}

static void put_siblings(struct json_object *array, const struct comparison *comparison,
                         uint32_t first, size_t limit)
{
    const struct difference *differences = comparison->differences.items;
    size_t count = 0;
    for (uint32_t id = first; id != NO_ID && count++ < limit; id = differences[id].next_sibling) {
        struct json_object *object = put_object(array, NULL);
        put_text(object, "name", differences[id].name);
        put_text(object, "where", *differences[id].where ? differences[id].where : NULL);
        put_flag(object, "where_is_old", differences[id].is_old_line);
        put_sides(object, comparison, differences[id].values, differences[id].blocks);
        if (differences[id].is_line)
            continue;
        put_siblings(put_array(object, "lines"), comparison, differences[id].first_line, limit);
        put_siblings(put_array(object, "callers"), comparison, differences[id].first_child, limit);
    }
}

void put_comparison(struct json_object *object, const struct comparison *comparison, size_t limit)
{
    put_sides(object, comparison, comparison->totals, comparison->blocks);
    put_figure(object, "margin", comparison->margin);
    put_flag(object, "decided", comparison->trend != TREND_OPEN);
    put_text(object, "by", grouping_names[comparison->grouping]);
    put_siblings(put_array(object, "functions"), comparison, comparison->first, limit);
    const struct difference *differences = comparison->differences.items;
    int64_t rest = change_of(comparison->totals);
    for (uint32_t id = comparison->first; id != NO_ID && limit-- > 0;
         id = differences[id].next_sibling)
        rest -= change_of(differences[id].values);
    put_number(object, "rest", rest);
}
