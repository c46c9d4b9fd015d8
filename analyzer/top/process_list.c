#include "analyzer/top/process_list.h"

#include "analyzer/base/text.h"
#include "analyzer/recording/recording.h"
#include "analyzer/render/chart.h"
#include "analyzer/whole_run/print.h"
#include "analyzer/whole_run/sampler.h"

enum { HEADER_LINES = 3, LEAST_HEIGHT_WITH_CHART = 16, DEEPEST_TREE = 64 };

bool process_list_open(struct process_list *process_list, const struct live_target *target,
                       struct error *error)
{
    *process_list = (struct process_list){.origin = recording_open(target->recording->path, error)};
    if (!process_list->origin)
        return false;
    process_list->sampler = run_sampler_new(process_list->origin->plan);
    process_list_read(process_list);
    return true;
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct holding *a = left;
    const struct holding *b = right;
    int order =
        holds_more(b->bytes, a->bytes, HELD_HEAP) - holds_more(a->bytes, b->bytes, HELD_HEAP);
    return order ? order : (a->member > b->member) - (a->member < b->member);
}

static const struct member *member_at(const struct process_list *process_list, size_t row)
{
    return &process_list->run->members.items[process_list->living.items[row].member];
}

static const struct moment *present(const struct process_list *process_list)
{
    return &process_list->run->moments.items[process_list->run->moments.count - 1];
}

/* The count of rows if no process has that id. */
static size_t row_of(const struct process_list *process_list, int64_t pid)
{
    size_t row = 0;
    while (row < process_list->living.count && member_at(process_list, row)->pid != pid)
        row++;
    return row;
}

void process_list_read(struct process_list *process_list)
{
    run_sampler_read(process_list->sampler);
    whole_run_free(process_list->run);
    process_list->run = run_sampler_result(process_list->sampler);
    process_list->living.count = 0;
    for (size_t i = 0; i < present(process_list)->holding_count; i++)
        array_push(&process_list->living,
                   process_list->run->holdings.items[present(process_list)->first_holding + i]);
    if (process_list->living.count == 0)
        return;
    qsort(process_list->living.items, process_list->living.count, sizeof(struct holding),
          compare_largest_first);
    if (row_of(process_list, process_list->chosen_pid) == process_list->living.count)
        process_list->chosen_pid = member_at(process_list, 0)->pid;
}

void process_list_close(struct process_list *process_list)
{
    run_sampler_free(process_list->sampler);
    whole_run_free(process_list->run);
    array_free(&process_list->living);
    recording_close(process_list->origin);
}

void process_list_move_cursor(struct process_list *process_list, int by)
{
    size_t row = row_of(process_list, process_list->chosen_pid) + (size_t)by;
    if (row < process_list->living.count)
        process_list->chosen_pid = member_at(process_list, row)->pid;
}

static bool descends_from(const struct process_list *process_list, size_t row, pid_t ancestor)
{
    for (int depth = 0; row < process_list->living.count && depth < DEEPEST_TREE; depth++) {
        if (member_at(process_list, row)->parent_pid == ancestor)
            return true;
        row = row_of(process_list, member_at(process_list, row)->parent_pid);
    }
    return false;
}

int process_list_print_children(struct terminal *terminal, const struct process_list *process_list,
                                pid_t parent, int most)
{
    int count = 0;
    for (size_t row = 0; row < process_list->living.count; row++)
        count += descends_from(process_list, row, parent);
    if (count == 0)
        return 0;
    terminal_print(terminal, STYLE_HEADING, "%12s %10s %10s %8s  Children (%d)", "Heap", "PSS",
                   "Own peak", "PID", count);
    terminal_end_line(terminal);
    int shown = 0;
    for (size_t row = 0; row < process_list->living.count && shown < most; row++) {
        if (!descends_from(process_list, row, parent))
            continue;
        holding_print(terminal, process_list->run, &process_list->living.items[row], 0);
        terminal_end_line(terminal);
        shown++;
    }
    return shown + 1;
}

static void print_totals(struct terminal *terminal, const struct process_list *process_list)
{
    const struct whole_run *run = process_list->run;
    int64_t limit = run_sampler_limit_bytes(process_list->sampler);
    terminal_print(terminal, STYLE_STRONG, "The whole run of PID %d  %zu process%s",
                   (int)process_list->origin->plan->root_pid, process_list->living.count,
                   process_list->living.count == 1 ? "" : "es");
    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_PLAIN, "Heap %s   PSS %s",
                   text_bytes(present(process_list)->bytes[HELD_HEAP]).text,
                   text_bytes(present(process_list)->bytes[HELD_RESIDENT]).text);
    if (limit != UNMEASURED)
        terminal_print(terminal, STYLE_PLAIN, "   cgroup limit %s", text_bytes(limit).text);
    terminal_end_line(terminal);
    char *victims = run_victims_text(run);
    if (victims)
        terminal_print(terminal, STYLE_ALERT, "%s", victims);
    else
        terminal_print(terminal, STYLE_FAINT, "Highest since top started: heap %s, PSS %s",
                       text_bytes(whole_run_peak(run, HELD_HEAP)->bytes[HELD_HEAP]).text,
                       text_bytes(whole_run_peak(run, HELD_RESIDENT)->bytes[HELD_RESIDENT]).text);
    terminal_end_line(terminal);
    free(victims);
}

struct process_list_layout process_list_print(struct terminal *terminal,
                                              const struct process_list *process_list, int height)
{
    struct process_list_layout layout = {.chart = HEADER_LINES, .table_heading = HEADER_LINES};
    print_totals(terminal, process_list);
    if (height >= LEAST_HEIGHT_WITH_CHART) {
        run_chart_print(terminal, process_list->run, HELD_HEAP, height / 4);
        layout.table_heading += height / 4 + CHART_FRAME_LINES + 1;
    }
    holders_print_heading(terminal, process_list->run);
    int room = height - layout.table_heading - 1;
    size_t lines = height == 0 ? SIZE_MAX : room > 1 ? (size_t)room : 1;
    size_t cursor = row_of(process_list, process_list->chosen_pid);
    size_t first = cursor < lines ? 0 : cursor - lines + 1;
    layout.cursor = layout.table_heading + 1 + (int)(cursor - first);
    for (size_t row = first; row < process_list->living.count && row - first < lines; row++) {
        holding_print(terminal, process_list->run, &process_list->living.items[row], 0);
        terminal_end_line(terminal);
    }
    return layout;
}
