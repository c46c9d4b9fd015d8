#include "analyzer/render/run_print.h"

#include <inttypes.h>

#include "analyzer/base/text.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/run_words.h"
#include "analyzer/render/view_json.h"

enum { USUAL_GROUP_ROWS = 4 };

void run_chart_print(struct terminal *terminal, const struct whole_run *run, enum holding_kind kind,
                     int rows)
{
    struct process_groups bands = process_bands_build(run, CHART_LAYERS - 1);
    struct profile outline = {.settings.time_unit = TIME_MS};
    int64_t(*layers)[CHART_LAYERS] = xcalloc(run->moments.count, sizeof *layers);
    for (size_t i = 0; i < run->moments.count; i++) {
        const struct moment *moment = &run->moments.items[i];
        array_push(&outline.snapshots, (struct snapshot){.time_ns = moment->time_ns,
                                                         .heap_bytes = moment->bytes[kind],
                                                         .highest_bytes = UNMEASURED});
        for (size_t j = 0; j < moment->holding_count; j++) {
            const struct holding *holding = &run->holdings.items[moment->first_holding + j];
            uint32_t band = bands.of_member[holding->member];
            layers[i][band < CHART_LAYERS ? band : CHART_LAYERS - 1] += holding->bytes[kind];
        }
    }
    chart_print_stacked(terminal, &outline, layers[0], rows);
    enum { KEY_COLUMNS = 4 };
    size_t count = bands.groups.count < CHART_LAYERS ? bands.groups.count : CHART_LAYERS;
    for (size_t band = 0; band < count; band++) {
        bool is_rest = band + 1 == CHART_LAYERS && bands.groups.count > CHART_LAYERS;
        const char *name = is_rest ? "others" : bands.groups.items[band].name;
        if (band > 0 && terminal_columns(name) + KEY_COLUMNS > terminal_room(terminal))
            terminal_end_line(terminal);
        terminal_print(terminal, STYLE_PLAIN, "  %s ", chart_layer_glyph(terminal, band));
        terminal_print_name(terminal, STYLE_FAINT, name, terminal_room(terminal));
    }
    terminal_end_line(terminal);
    free(layers);
    array_free(&outline.snapshots);
    process_groups_free(&bands);
}

void holders_print_heading(struct terminal *terminal, const struct whole_run *run)
{
    terminal_print(terminal, STYLE_FAINT, "%12s %10s %10s %8s  %s", "heap", run_resident_name(run),
                   "own peak", "pid", "process");
    terminal_end_line(terminal);
}

void holding_print(struct terminal *terminal, const struct whole_run *run,
                   const struct holding *holding, int indent)
{
    const struct member *member = &run->members.items[holding->member];
    bool is_counted = member->peak_bytes != UNMEASURED;
    terminal_print(terminal, indent ? STYLE_PLAIN : STYLE_STRONG, "%12s %10s",
                   is_counted ? text_bytes(holding->bytes[HELD_HEAP]).text : "-",
                   text_bytes(holding->bytes[HELD_RESIDENT]).text);
    terminal_print(terminal, STYLE_FAINT, " %10s %8" PRId64 "  %*s",
                   is_counted ? text_bytes(member->peak_bytes).text : "-", member->pid, indent, "");
    terminal_print_name(terminal, STYLE_PLAIN, member->name, terminal_room(terminal));
}

static void print_group(struct terminal *terminal, const struct whole_run *run, const char *name,
                        const struct holder *holder, size_t limit)
{
    if (holder->count > 1) {
        terminal_print(terminal, STYLE_STRONG, "%12s %10s %20s ",
                       text_bytes(holder->bytes[HELD_HEAP]).text,
                       text_bytes(holder->bytes[HELD_RESIDENT]).text, "");
        terminal_print(terminal, STYLE_PLAIN, "%zu %s %s", holder->count,
                       terminal_glyph(terminal, "×", "x"), name);
        terminal_end_line(terminal);
    }
    for (size_t i = 0; i < holder->count && i < limit; i++) {
        holding_print(terminal, run, &holder->holdings[i], holder->count > 1 ? 2 : 0);
        terminal_end_line(terminal);
    }
    if (holder->count > limit) {
        terminal_print(terminal, STYLE_FAINT, "%47sand %zu more", "", holder->count - limit);
        terminal_end_line(terminal);
    }
}

void holders_print(struct terminal *terminal, const struct whole_run *run, enum holding_kind kind,
                   size_t limit)
{
    struct process_groups groups = process_groups_build(run);
    struct holders holders = holders_at(run, &groups, whole_run_peak(run, kind), kind);
    holders_print_heading(terminal, run);
    for (size_t i = 0; i < holders.list.count && i < limit; i++)
        print_group(terminal, run, groups.groups.items[holders.list.items[i].group].name,
                    &holders.list.items[i], limit == SIZE_MAX ? limit : USUAL_GROUP_ROWS);
    if (holders.list.count > limit)
        terminal_paragraph(terminal, STYLE_FAINT, "and %zu smaller kinds; --top=0 shows all",
                           holders.list.count - limit);
    holders_free(&holders);
    process_groups_free(&groups);
}

static void put_holding(struct json_object *object, const struct member *member,
                        const struct holding *holding)
{
    put_figure(object, "pid", member->pid);
    put_text(object, "name", member->name);
    put_figure(object, "heap_bytes",
               member->peak_bytes == UNMEASURED ? UNMEASURED : holding->bytes[HELD_HEAP]);
    put_number(object, "resident_bytes", holding->bytes[HELD_RESIDENT]);
    put_figure(object, "own_peak_bytes", member->peak_bytes);
}

void put_holders(struct json_object *object, const struct whole_run *run, enum holding_kind kind)
{
    const struct moment *peak = whole_run_peak(run, kind);
    struct process_groups groups = process_groups_build(run);
    struct holders holders = holders_at(run, &groups, peak, kind);
    put_number(object, "time_ns", peak->time_ns);
    put_number(object, "heap_bytes", peak->bytes[HELD_HEAP]);
    put_number(object, "resident_bytes", peak->bytes[HELD_RESIDENT]);
    struct json_object *list = put_array(object, "groups");
    for (size_t i = 0; i < holders.list.count; i++) {
        const struct holder *holder = &holders.list.items[i];
        struct json_object *group = put_object(list, NULL);
        put_text(group, "name", groups.groups.items[holder->group].name);
        put_number(group, "heap_bytes", holder->bytes[HELD_HEAP]);
        put_number(group, "resident_bytes", holder->bytes[HELD_RESIDENT]);
        struct json_object *processes = put_array(group, "processes");
        for (size_t j = 0; j < holder->count; j++)
            put_holding(put_object(processes, NULL),
                        &run->members.items[holder->holdings[j].member], &holder->holdings[j]);
    }
    holders_free(&holders);
    process_groups_free(&groups);
}
