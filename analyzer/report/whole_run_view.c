/* `report --whole-run`: the highest totals of all processes, and who held what then. */
#include <inttypes.h>

#include "analyzer/base/text.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"
#include "analyzer/whole_run/files.h"
#include "analyzer/whole_run/print.h"

enum { USUAL_GROUPS = 8, CHART_ROWS = 8, GROUPS_EXPLAINED = 3, APART_FRACTION = 20 };

static void print_opening_lines(struct terminal *terminal, const struct run_files *files)
{
    const struct whole_run *run = files->run;
    char *victims = run_victims_text(run);
    char *command = command_text(files->first);
    if (victims)
        terminal_paragraph(terminal, STYLE_ALERT, "%s.", victims);
    if (!run->complete)
        terminal_paragraph(terminal, STYLE_ALERT,
                           "A process's profile is incomplete, so the heaps may be too low.");
    terminal_paragraph(terminal, STYLE_STRONG, "%s", command);
    terminal_paragraph(terminal, STYLE_FAINT, "the whole run: %s process%s, over %s",
                       text_count(run->process_count).text, run->process_count == 1 ? "" : "es",
                       text_duration(run->moments.items[run->moments.count - 1].time_ns).text);
    terminal_end_line(terminal);
    for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++) {
        const struct moment *peak = whole_run_peak(run, kind);
        terminal_print(terminal, STYLE_PLAIN, "Highest total %-5s",
                       kind == HELD_HEAP ? "heap" : run_resident_name(run));
        terminal_print(terminal, STYLE_STRONG, "%11s", text_bytes(peak->bytes[kind]).text);
        terminal_print(terminal, STYLE_FAINT, "  at %s", text_duration(peak->time_ns).text);
        if (kind == HELD_RESIDENT && files->limit_bytes != UNMEASURED)
            terminal_print(terminal, STYLE_FAINT, ", under a cgroup limit of %s",
                           text_bytes(files->limit_bytes).text);
        terminal_end_line(terminal);
    }
    free(command);
    free(victims);
}

/* The largest process of each of the largest groups. */
static void print_functions(const struct report *report, const struct run_files *files)
{
    const struct whole_run *run = files->run;
    struct terminal *terminal = report->terminal;
    const struct moment *peak = whole_run_peak(run, HELD_HEAP);
    struct process_groups groups = process_groups_build(run);
    struct holders holders = holders_at(run, &groups, peak, HELD_HEAP);
    for (size_t i = 0; i < holders.list.count && i < GROUPS_EXPLAINED; i++) {
        const struct holding *holding = holders.list.items[i].holdings;
        const struct member *member = &run->members.items[holding->member];
        if (holders.list.items[i].bytes[HELD_HEAP] <= peak->bytes[HELD_HEAP] / APART_FRACTION)
            break;
        struct holding_functions functions =
            run_files_functions(files, &report->options->selectors, peak, holding);
        if (functions.count > 0) {
            char *path = text_shell_word(run_files_path(files, holding->member));
            terminal_end_line(terminal);
            terminal_print(terminal, STYLE_HEADING, "In %s (pid %" PRId64 ")", member->name,
                           member->pid);
            terminal_end_line(terminal);
            terminal_paragraph(terminal, STYLE_FAINT, "massline report %s --snapshot=%" PRId64,
                               path, functions.snapshot);
            free(path);
        }
        for (size_t j = 0; j < functions.count; j++) {
            terminal_print(terminal, STYLE_STRONG, "%12s  ",
                           text_bytes(functions.items[j].bytes).text);
            print_name_and_location(terminal, STYLE_PLAIN, functions.items[j].name,
                                    functions.items[j].where);
            terminal_end_line(terminal);
        }
        holding_functions_free(&functions);
    }
    holders_free(&holders);
    process_groups_free(&groups);
}

static void print_run(const struct report *report, const struct run_files *files)
{
    const struct whole_run *run = files->run;
    struct terminal *terminal = report->terminal;
    size_t limit = selectors_limit(&report->options->selectors, USUAL_GROUPS);
    const struct moment *heap = whole_run_peak(run, HELD_HEAP);
    const struct moment *resident = whole_run_peak(run, HELD_RESIDENT);
    print_opening_lines(terminal, files);
    terminal_end_line(terminal);
    run_chart_print(terminal, run, HELD_HEAP, CHART_ROWS);
    print_heading(terminal, "At the highest heap", "%s process%s",
                  text_count((int64_t)heap->holding_count).text,
                  heap->holding_count == 1 ? "" : "es");
    holders_print(terminal, run, HELD_HEAP, limit);
    print_functions(report, files);
    if (resident->bytes[HELD_RESIDENT] - heap->bytes[HELD_RESIDENT] >
            resident->bytes[HELD_RESIDENT] / APART_FRACTION &&
        resident->bytes[HELD_RESIDENT] - resident->bytes[HELD_HEAP] >
            resident->bytes[HELD_RESIDENT] / 4) {
        print_heading(terminal, "At the highest resident total", "at %s",
                      text_duration(resident->time_ns).text);
        holders_print(terminal, run, HELD_RESIDENT, limit);
    }
    terminal_end_line(terminal);
    for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++) {
        char *text = run_exactness_text(run, kind);
        terminal_paragraph(terminal, STYLE_FAINT, "%s", text);
        free(text);
    }
}

static void print_present(const struct report *report, const struct run_files *files)
{
    struct terminal *terminal = report->terminal;
    const struct moment *now = files->run->moments.items;
    char *command = command_text(files->first);
    terminal_paragraph(terminal, STYLE_STRONG, "%s", command);
    terminal_paragraph(
        terminal, STYLE_PLAIN, "This run goes on. It now holds %s of heap, and %s of PSS.",
        text_bytes(now->bytes[HELD_HEAP]).text, text_bytes(now->bytes[HELD_RESIDENT]).text);
    terminal_end_line(terminal);
    holders_print(terminal, files->run, HELD_HEAP,
                  selectors_limit(&report->options->selectors, USUAL_GROUPS));
    terminal_end_line(terminal);
    terminal_paragraph(terminal, STYLE_FAINT,
                       "Its timeline and its highest totals are written when it ends. "
                       "Until then, 'massline top --whole-run' follows it.");
    free(command);
}

static void put_run(struct json_object *root, const struct run_files *files)
{
    const struct whole_run *run = files->run;
    put_number(root, "process_count", run->process_count);
    put_flag(root, "complete", run->complete && !files->is_running);
    put_flag(root, "running", files->is_running);
    put_number(root, "peak_bytes", whole_run_peak_bytes(run, HELD_HEAP));
    put_number(root, "peak_floor_bytes", run->heap_floor_bytes);
    put_number(root, "peak_ceiling_bytes", run->heap_ceiling_bytes);
    put_number(root, "peak_resident_bytes", whole_run_peak_bytes(run, HELD_RESIDENT));
    put_figure(root, "peak_resident_floor_bytes", run->resident_floor_bytes);
    put_figure(root, "peak_resident_ceiling_bytes", run->resident_ceiling_bytes);
    put_text(root, "resident_measure", whole_run_was_watched(run) ? "pss" : "rss");
    put_figure(root, "memory_limit_bytes", files->limit_bytes);
    struct json_object *victims = put_array(root, "oom_killed");
    for (size_t i = 0; i < run->members.count; i++) {
        if (!run->members.items[i].oom_killed)
            continue;
        struct json_object *victim = put_object(victims, NULL);
        put_figure(victim, "pid", run->members.items[i].pid);
        put_text(victim, "name", run->members.items[i].name);
    }
    put_holders(put_object(root, "at_peak"), run, HELD_HEAP);
    put_holders(put_object(root, "at_resident_peak"), run, HELD_RESIDENT);
}

bool report_running_run(const struct report *report, const char *newest_path)
{
    struct run_files files;
    if (!run_files_open_running(&files, newest_path))
        return false;
    if (report->json)
        put_run(report->json, &files);
    else
        print_present(report, &files);
    run_files_close(&files);
    return true;
}

bool report_whole_run(const struct report *report, char *const *paths, struct error *error)
{
    struct run_files files;
    bool is_open = run_files_open(&files, paths, true, error);
    if (is_open && report->json)
        put_run(report->json, &files);
    else if (is_open)
        print_run(report, &files);
    run_files_close(&files);
    return is_open;
}
