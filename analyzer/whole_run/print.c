#include "analyzer/whole_run/print.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/view_json.h"

enum { MOST_VICTIMS_NAMED = 5, WEIGHTY_BYTES = 1 << 20, WEIGHTY_RESIDENT_BYTES = 32 << 20 };

const char *run_resident_name(const struct whole_run *run)
{
    return whole_run_was_watched(run) ? "PSS" : "RSS";
}

static char *range_text(int64_t floor_bytes, int64_t ceiling_bytes)
{
    struct short_text low = text_bytes(floor_bytes), high = text_bytes(ceiling_bytes);
    return strcmp(low.text, high.text) == 0
               ? xstrdup("the total was no higher in between")
               : xasprintf("the highest total was between %s and %s", low.text, high.text);
}

static char *heap_exactness(const struct whole_run *run)
{
    char *range = range_text(run->heap_floor_bytes, run->heap_ceiling_bytes);
    char *text =
        whole_run_was_watched(run)
            ? xasprintf("The heaps were read together, at most %s apart; going by how much moved, "
                        "%s. Inherited blocks count once.%s",
                        text_duration(run->heap_gap_ns).text, range,
                        run->unread_peak_ns != UNMEASURED
                            ? " The highest shown is one process's own peak, which came between "
                              "two readings; all other figures for it are the lower of the two."
                            : "")
            : xasprintf("The heaps are joined from each file's own snapshots; going by how much "
                        "moved, %s. Inherited blocks count once. Processes without a file are "
                        "missing, but for their heaps in that range.",
                        range);
    free(range);
    return run->sampled ? reconcat(text, text, " Under --sample, all these are estimates.", NULL)
                        : text;
}

static char *resident_exactness(const struct whole_run *run)
{
    char *text =
        whole_run_was_watched(run)
            ? xasprintf("PSS counts shared pages once, for every process. It was read at most %s "
                        "apart, and leaves out about %s of massline's own.",
                        text_duration(run->resident_gap_ns).text, text_bytes(run->own_bytes).text)
            : xstrdup(run->process_count > 1
                          ? "RSS is summed, so shared pages count once for each process. Only one "
                            "'massline run' around them all can tell PSS."
                          : "RSS is without massline's own.");
    if (run->resident_ceiling_bytes != UNMEASURED && run->process_count > 1) {
        char *range = range_text(run->resident_floor_bytes, run->resident_ceiling_bytes);
        text = reconcat(text, text,
                        whole_run_was_watched(run) ? " Going by page faults, "
                                                   : " Going by each one's own peak, ",
                        range, ".", NULL);
        free(range);
    }
    const struct member *spike = whole_run_unseen_spike(run);
    if (spike)
        text = reconcat(text, text, " Between two readings, the RSS of ", spike->name,
                        " alone reached ", text_bytes(spike->peak_rss_bytes).text, ".", NULL);
    return text;
}

char *run_exactness_text(const struct whole_run *run, enum holding_kind kind)
{
    return kind == HELD_HEAP ? heap_exactness(run) : resident_exactness(run);
}

char *run_victims_text(const struct whole_run *run)
{
    char *text = NULL;
    int count = 0;
    for (size_t i = 0; i < run->members.count; i++) {
        const struct member *member = &run->members.items[i];
        if (!member->oom_killed || count++ >= MOST_VICTIMS_NAMED)
            continue;
        char *name = xasprintf("%s (pid %" PRId64 ")", member->name, member->pid);
        text = reconcat(text, text ? text : "The OOM killer probably ended", text ? ", " : " ",
                        name, NULL);
        free(name);
    }
    return text ? reconcat(text, text, count > MOST_VICTIMS_NAMED ? " and others" : "", NULL)
                : NULL;
}

char *run_total_text(const struct whole_run *run)
{
    size_t most = 0;
    for (const struct moment *at = run->moments.items; at < run->moments.items + run->moments.count;
         at++) {
        size_t weighty = 0;
        for (size_t i = 0; i < at->holding_count; i++) {
            const int64_t *bytes = run->holdings.items[at->first_holding + i].bytes;
            weighty +=
                bytes[HELD_HEAP] >= WEIGHTY_BYTES || bytes[HELD_RESIDENT] >= WEIGHTY_RESIDENT_BYTES;
        }
        most = weighty > most ? weighty : most;
    }
    if (most < 2)
        return NULL;
    return xasprintf(
        "%s processes held at once up to %s of heap, and %s resident (%s)",
        text_count(run->process_count).text, text_bytes(whole_run_peak_bytes(run, HELD_HEAP)).text,
        text_bytes(whole_run_peak_bytes(run, HELD_RESIDENT)).text, run_resident_name(run));
}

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
