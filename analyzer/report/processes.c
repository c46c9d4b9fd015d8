/* Several profiles at once: forked workers, or the ranks of a job. Only one is in memory at a
 * time. */
#include <inttypes.h>

#include "analyzer/formats/files.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

enum { USUAL_FUNCTIONS = 20, USUAL_PROCESSES = 40 };

struct process {
    const char *path;
    char *description; /* Its command, preceded by its ending unless that was clean. */
    int64_t pid, peak_bytes, peak_rss_bytes, live_bytes, allocations;
};

struct gathering {
    const struct report *report;
    ARRAY(struct process) processes;
    struct flat_table table;
    struct flat_layout layout;
    struct weights sum; /* Without values. */
    bool focus_matched;
};

static struct process describe(const struct profile *profile, const char *path)
{
    char *description = command_text(profile);
    if (profile_tells_ending(profile) && !ended_cleanly(profile)) {
        char *ending = ending_text(profile);
        description = reconcat(description, "(", ending, ") ", description, NULL);
        free(ending);
    }
    return (struct process){
        .path = path,
        .description = description,
        .pid = profile->pid,
        .peak_bytes = profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes,
        .peak_rss_bytes = profile->peak_rss_bytes,
        .live_bytes = profile->snapshots.items[profile->snapshots.count - 1].heap_bytes,
        .allocations = profile->totals[MEASURE_ALLOCATIONS],
    };
}

static bool add_functions(struct gathering *gathering, const struct report *one,
                          struct error *error)
{
    struct weights weights;
    if (!weights_select(&weights, one->blame, error))
        return false;
    struct flat_table table = {0};
    struct flat_layout layout;
    bool selected = select_flat_table(one, &weights, &table, &layout, error);
    weights_free(&weights);
    if (__builtin_add_overflow(weights.total, gathering->sum.total, &weights.total)) {
        flat_table_free(&table);
        return error_set(error, "the sum of the profiles does not fit in 63 bits");
    }
    layout.has_calls &= !gathering->processes.count || gathering->layout.has_calls;
    layout.total = weights.total;
    gathering->layout = layout;
    gathering->sum = weights;
    flat_table_merge(&gathering->table, &table);
    return selected;
}

static void announce(const struct report *one, struct json_object *processes)
{
    if (processes) {
        struct report own = *one;
        own.json = put_object(processes, NULL);
        profile_notices(one->profile, one->path);
        put_profile(own.json, one->profile, one->path);
        put_failures(&own);
        return;
    }
    notices_print(one->terminal, one->profile, one->path);
    if (one->profile->failed_allocations > 0)
        terminal_paragraph(one->terminal, STYLE_STRONG, "In %s:", one->path);
    print_failures(one);
}

static bool gather(struct gathering *gathering, const char *path, struct json_object *processes,
                   struct error *error)
{
    struct profile *profile = profile_load(path, error);
    if (!profile)
        return false;
    struct report one = *gathering->report;
    one.path = path;
    one.profile = profile;
    one.blame = blame_new(profile, &one.options->selectors);
    gathering->focus_matched |= !one.blame->unmatched_focus;
    bool added = add_functions(gathering, &one, error);
    if (added) {
        announce(&one, processes);
        array_push(&gathering->processes, describe(profile, path));
    } else {
        error_name_file(error, path);
    }
    blame_free(one.blame);
    profile_free(profile);
    return added;
}

static int compare_peaks(const void *left, const void *right)
{
    const struct process *a = left;
    const struct process *b = right;
    if (a->peak_bytes != b->peak_bytes)
        return a->peak_bytes > b->peak_bytes ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

static void print_process(struct terminal *terminal, const struct process *process)
{
    char pid[24] = "-";
    if (process->pid != UNMEASURED)
        snprintf(pid, sizeof pid, "%" PRId64, process->pid);
    terminal_print(terminal, STYLE_STRONG, "%12s", text_bytes(process->peak_bytes).text);
    terminal_print(
        terminal, STYLE_PLAIN, " %10s %10s %11s %7s  ",
        process->peak_rss_bytes == UNMEASURED ? "-" : text_bytes(process->peak_rss_bytes).text,
        text_bytes(process->live_bytes).text,
        process->allocations == UNMEASURED ? "-" : text_count(process->allocations).text, pid);
    terminal_print_name(terminal, STYLE_PLAIN, process->path, terminal_room(terminal));
    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_FAINT, "%14s%s", "", process->description);
    terminal_end_line(terminal);
}

static void print_gathering(struct gathering *gathering)
{
    struct terminal *terminal = gathering->report->terminal;
    const struct report_options *options = gathering->report->options;
    size_t count = gathering->processes.count;
    size_t limit = options->selectors.top == 0 ? SIZE_MAX : USUAL_PROCESSES;
    qsort(gathering->processes.items, count, sizeof(struct process), compare_peaks);
    terminal_print(terminal, STYLE_HEADING, "%zu processes", count);
    terminal_print(terminal, STYLE_FAINT, "  (RSS is without massline's own share)");
    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_FAINT, "%12s %10s %10s %11s %7s  %s", "peak heap", "peak RSS",
                   "at end", "calls", "pid", "file");
    terminal_end_line(terminal);
    for (size_t i = 0; i < count && i < limit; i++)
        print_process(terminal, &gathering->processes.items[i]);
    if (count > limit)
        terminal_paragraph(terminal, STYLE_FAINT, "and %zu smaller; --top=0 shows all",
                           count - limit);
    print_heading(terminal, weights_title(&gathering->sum).text, "%s in all%s",
                  text_value(gathering->sum.unit, gathering->sum.total).text,
                  gathering->sum.metric == METRIC_PEAK ? ", taking each process at its own peak"
                                                       : "");
    print_flat_table(terminal, &gathering->table, &gathering->layout);
}

bool report_processes(const struct report *report, char *const *paths, struct error *error)
{
    struct gathering gathering = {.report = report};
    struct json_object *processes = report->json ? put_array(report->json, "processes") : NULL;
    bool gathered = true;
    for (; gathered && *paths; paths++)
        gathered = gather(&gathering, *paths, processes, error);
    if (gathered && !gathering.focus_matched)
        gathered = error_set(error, "--focus matches nothing in any of the profiles");
    if (report->options->view != VIEW_FLAT)
        gathering.layout.limit = selectors_limit(&report->options->selectors, USUAL_FUNCTIONS);
    if (gathered && report->json) {
        put_metric(report->json, &gathering.sum);
        put_flat_table(report->json, &gathering.table, &gathering.layout);
    } else if (gathered && gathering.processes.count) {
        print_gathering(&gathering);
    }
    for (size_t i = 0; i < gathering.processes.count; i++)
        free(gathering.processes.items[i].description);
    array_free(&gathering.processes);
    flat_table_free(&gathering.table);
    return gathered;
}
