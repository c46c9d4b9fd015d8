/* Several snapshots of one process: what grew across them. At most three are in memory at a time.
 */
#include <string.h>

#include "analyzer/compare/file_order.h"
#include "analyzer/compare/print.h"
#include "analyzer/formats/files.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

enum { USUAL_FUNCTIONS = 10 };

struct step {
    const char *path;
    struct profile *profile;
    struct blame *blame;
    struct weights weights;
};

static void close_step(struct step *step)
{
    weights_free(&step->weights);
    blame_free(step->blame);
    profile_free(step->profile);
    *step = (struct step){0};
}

static const struct snapshot *present_of(const struct step *step)
{
    return &step->profile->snapshots.items[step->profile->snapshots.count - 1];
}

static enum grouping grouping_of(const struct report *report)
{
    return report->options->by == NOT_GIVEN ? BY_FUNCTION : (enum grouping)report->options->by;
}

static bool open_step(const struct report *report, const char *path, struct step *step,
                      struct error *error)
{
    const struct selectors *selectors = &report->options->selectors;
    *step = (struct step){.path = path, .profile = profile_load(path, error)};
    if (!step->profile)
        return false;
    step->blame = blame_new(step->profile, selectors);
    enum metric metric = selectors->metric == METRIC_DEFAULT ? METRIC_LIVE : selectors->metric;
    return (grouping_check(grouping_of(report), step->profile, error) &&
            weights_of_metric(&step->weights, step->blame, metric, error)) ||
           error_name_file(error, path);
}

static struct comparison compare_steps(const struct report *report, const struct step *old,
                                       const struct step *new)
{
    return comparison_of_snapshots((const struct blame *[]){old->blame, new->blame},
                                   (const struct weights[]){old->weights, new->weights},
                                   grouping_of(report));
}

struct row {
    const char *path;
    char *label, *riser; /* Each may be NULL. The latter rose most since the row before. */
    int64_t time_ns, heap_bytes, rss_bytes, value, rise;
};

static struct row describe_step(const struct report *report, const struct step *before,
                                const struct step *step)
{
    const struct snapshot *present = present_of(step);
    struct row row = {.path = step->path,
                      .label = present->label ? xstrdup(present->label) : NULL,
                      .time_ns = present->time_ns,
                      .heap_bytes = present->heap_bytes,
                      .rss_bytes = present->gauges[GAUGE_RSS],
                      .value = step->weights.total};
    if (!before)
        return row;
    struct comparison comparison = compare_steps(report, before, step);
    const struct difference *differences = comparison.differences.items;
    for (uint32_t id = comparison.first; id != NO_ID; id = differences[id].next_sibling) {
        int64_t rise = differences[id].values[SIDE_NEW] - differences[id].values[SIDE_OLD];
        if (rise <= row.rise)
            continue;
        free(row.riser);
        row.riser = xstrdup(differences[id].name);
        row.rise = rise;
    }
    comparison_free(&comparison);
    return row;
}

struct series {
    struct step first, last;
    ARRAY(struct row) rows;
};

static bool read_series(const struct report *report, const struct dated_file *files, size_t count,
                        struct series *series, struct error *error)
{
    bool is_focus_matched = false;
    for (size_t i = 0; i < count; i++) {
        struct step step;
        if (!open_step(report, files[i].path, &step, error)) {
            close_step(&step);
            return false;
        }
        is_focus_matched |= !step.blame->unmatched_focus;
        struct row row = describe_step(report,
                                       i == 0   ? NULL
                                       : i == 1 ? &series->first
                                                : &series->last,
                                       &step);
        array_push(&series->rows, row);
        close_step(&series->last);
        *(i == 0 ? &series->first : &series->last) = step;
    }
    return is_focus_matched || blame_check_focus(series->last.blame, error);
}

static void print_row(struct terminal *terminal, enum unit unit, const struct row *row,
                      int path_columns)
{
    terminal_print(terminal, STYLE_PLAIN, "%12s %10s %10s  ",
                   row->time_ns == UNMEASURED ? "-" : text_duration(row->time_ns).text,
                   text_bytes(row->heap_bytes).text,
                   row->rss_bytes == UNMEASURED ? "-" : text_bytes(row->rss_bytes).text);
    terminal_print(terminal, STYLE_FAINT, "%-*s", row->riser ? path_columns + 2 : 0,
                   lbasename(row->path));
    if (row->riser) {
        terminal_print(terminal, STYLE_ALERT, "%s ", text_change(unit, row->rise).text);
        terminal_print_name(terminal, STYLE_PLAIN, row->riser, terminal_room(terminal));
    }
    terminal_end_line(terminal);
    if (row->label && strncmp(row->label, "--snapshot-at", strlen("--snapshot-at")) == 0) {
        terminal_print(terminal, STYLE_STRONG, "%36s%s", "", row->label);
        terminal_end_line(terminal);
    }
}

static void print_series(const struct report *report, const struct series *series,
                         const struct comparison *comparison)
{
    struct terminal *terminal = report->terminal;
    const struct row *rows = series->rows.items;
    size_t count = series->rows.count;
    int path_columns = 0;
    for (size_t i = 0; i < count; i++)
        if (terminal_columns(lbasename(rows[i].path)) > path_columns)
            path_columns = terminal_columns(lbasename(rows[i].path));
    notices_print(terminal, series->last.profile, NULL);
    char *command = command_text(series->last.profile);
    terminal_print(terminal, STYLE_STRONG, "%s", command);
    terminal_end_line(terminal);
    free(command);
    terminal_print(terminal, STYLE_FAINT, "%zu snapshots of one process", count);
    if (count > 1 && rows[0].time_ns != UNMEASURED && rows[count - 1].time_ns > rows[0].time_ns)
        terminal_print(terminal, STYLE_FAINT, ", over %s",
                       text_duration(rows[count - 1].time_ns - rows[0].time_ns).text);
    terminal_end_line(terminal);

    char *change = change_text(terminal, comparison->unit, comparison->totals);
    print_heading(terminal, comparison_title(comparison).text, "%s%s%s", change,
                  comparison->margin == UNMEASURED ? "" : "; noise is at most",
                  text_margin(comparison->unit, comparison->margin).text);
    free(change);
    comparison_print(terminal, comparison,
                     selectors_limit(&report->options->selectors, USUAL_FUNCTIONS), false);

    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_FAINT, "%12s %10s %10s  %-*s  %s", "time", "heap", "RSS",
                   path_columns, "file", "largest rise");
    terminal_end_line(terminal);
    for (size_t i = 0; i < count; i++)
        print_row(terminal, comparison->unit, &rows[i], path_columns);
}

static void put_series(const struct report *report, const struct series *series,
                       const struct comparison *comparison)
{
    profile_notices(series->last.profile, series->last.path);
    put_profile(report->json, series->last.profile, series->last.path);
    put_metric(report->json, &series->last.weights);
    struct json_object *list = put_array(report->json, "series");
    for (size_t i = 0; i < series->rows.count; i++) {
        const struct row *row = &series->rows.items[i];
        struct json_object *object = put_object(list, NULL);
        put_text(object, "file", row->path);
        put_text(object, "label", row->label);
        put_figure(object, "time_ns", row->time_ns);
        put_number(object, "heap_bytes", row->heap_bytes);
        put_figure(object, "rss_bytes", row->rss_bytes);
        put_number(object, "total", row->value);
        put_text(object, "rose_most", row->riser);
        put_number(object, "rise", row->rise);
    }
    put_comparison(put_object(report->json, "change"), comparison,
                   selectors_limit(&report->options->selectors, SIZE_MAX));
}

static bool report_series(const struct report *report, const struct dated_file *files, size_t count,
                          struct error *error)
{
    if (report->options->selectors.snapshot != NOT_GIVEN)
        return error_set(
            error, "--snapshot picks a moment of one file, but these are several of one process");
    struct series series = {0};
    bool is_read = read_series(report, files, count, &series, error);
    if (is_read) {
        struct comparison comparison = compare_steps(report, &series.first, &series.last);
        (report->json ? put_series : print_series)(report, &series, &comparison);
        comparison_free(&comparison);
    }
    for (size_t i = 0; i < series.rows.count; i++) {
        free(series.rows.items[i].label);
        free(series.rows.items[i].riser);
    }
    array_free(&series.rows);
    close_step(&series.first);
    close_step(&series.last);
    return is_read;
}

/* A sum must count each process once, so a snapshot gives way to a later file of its process. */
static bool report_latest(const struct report *report, const struct dated_file *files, size_t count,
                          struct error *error)
{
    ARRAY(char *) latest = {0};
    for (size_t i = 0; i < count; i++)
        if (!files[i].is_running || i + 1 == count || files[i + 1].process != files[i].process)
            array_push(&latest, files[i].path);
    if (latest.count < count)
        notice("of each process's snapshots only the latest is shown; name those of one process to "
               "see what grew");
    array_push(&latest, NULL);
    bool shown = report_processes(report, latest.items, error);
    array_free(&latest);
    return shown;
}

bool report_several(const struct report *report, char *const *paths, struct error *error)
{
    size_t count = (size_t)countargv(paths);
    struct dated_file *files = files_in_order(paths, count);
    bool is_series = files_are_a_series(files, count);
    bool shown = (is_series ? report_series : report_latest)(report, files, count, error);
    free(files);
    return shown;
}
