#include "analyzer/top/family.h"

#include "analyzer/base/text.h"
#include "analyzer/recording/recording.h"
#include "analyzer/render/chart.h"
#include "analyzer/whole_run/print.h"
#include "analyzer/whole_run/sampler.h"

enum { HEADER_LINES = 3, LEAST_HEIGHT_WITH_CHART = 16, DEEPEST_TREE = 64 };

bool family_open(struct family *family, const struct live_target *target, struct error *error)
{
    *family = (struct family){.origin = recording_open(target->recording->path, error)};
    if (!family->origin)
        return false;
    family->census = run_sampler_new(family->origin->plan);
    family_read(family);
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

static const struct member *member_at(const struct family *family, size_t row)
{
    return &family->run->members.items[family->living.items[row].member];
}

static const struct moment *present(const struct family *family)
{
    return &family->run->moments.items[family->run->moments.count - 1];
}

/* The count of rows if no process has that id. */
static size_t row_of(const struct family *family, int64_t pid)
{
    size_t row = 0;
    while (row < family->living.count && member_at(family, row)->pid != pid)
        row++;
    return row;
}

void family_read(struct family *family)
{
    run_sampler_read(family->census);
    whole_run_free(family->run);
    family->run = run_sampler_result(family->census);
    family->living.count = 0;
    for (size_t i = 0; i < present(family)->holding_count; i++)
        array_push(&family->living,
                   family->run->holdings.items[present(family)->first_holding + i]);
    if (family->living.count == 0)
        return;
    qsort(family->living.items, family->living.count, sizeof(struct holding),
          compare_largest_first);
    if (row_of(family, family->chosen_pid) == family->living.count)
        family->chosen_pid = member_at(family, 0)->pid;
}

void family_close(struct family *family)
{
    run_sampler_free(family->census);
    whole_run_free(family->run);
    array_free(&family->living);
    recording_close(family->origin);
}

void family_move_cursor(struct family *family, int by)
{
    size_t row = row_of(family, family->chosen_pid) + (size_t)by;
    if (row < family->living.count)
        family->chosen_pid = member_at(family, row)->pid;
}

static bool descends_from(const struct family *family, size_t row, pid_t ancestor)
{
    for (int depth = 0; row < family->living.count && depth < DEEPEST_TREE; depth++) {
        if (member_at(family, row)->parent_pid == ancestor)
            return true;
        row = row_of(family, member_at(family, row)->parent_pid);
    }
    return false;
}

int family_print_children(struct terminal *terminal, const struct family *family, pid_t parent,
                          int most)
{
    int count = 0;
    for (size_t row = 0; row < family->living.count; row++)
        count += descends_from(family, row, parent);
    if (count == 0)
        return 0;
    terminal_print(terminal, STYLE_HEADING, "%12s %10s %10s %8s  Children (%d)", "Heap", "PSS",
                   "Own peak", "PID", count);
    terminal_end_line(terminal);
    int shown = 0;
    for (size_t row = 0; row < family->living.count && shown < most; row++) {
        if (!descends_from(family, row, parent))
            continue;
        holding_print(terminal, family->run, &family->living.items[row], 0);
        terminal_end_line(terminal);
        shown++;
    }
    return shown + 1;
}

static void print_totals(struct terminal *terminal, const struct family *family)
{
    const struct whole_run *run = family->run;
    int64_t limit = run_sampler_limit_bytes(family->census);
    terminal_print(terminal, STYLE_STRONG, "The whole run of PID %d  %zu process%s",
                   (int)family->origin->plan->root_pid, family->living.count,
                   family->living.count == 1 ? "" : "es");
    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_PLAIN, "Heap %s   PSS %s",
                   text_bytes(present(family)->bytes[HELD_HEAP]).text,
                   text_bytes(present(family)->bytes[HELD_RESIDENT]).text);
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

struct family_layout family_print(struct terminal *terminal, const struct family *family,
                                  int height)
{
    struct family_layout layout = {.chart = HEADER_LINES, .table_heading = HEADER_LINES};
    print_totals(terminal, family);
    if (height >= LEAST_HEIGHT_WITH_CHART) {
        run_chart_print(terminal, family->run, HELD_HEAP, height / 4);
        layout.table_heading += height / 4 + CHART_FRAME_LINES + 1;
    }
    holders_print_heading(terminal, family->run);
    int room = height - layout.table_heading - 1;
    size_t lines = height == 0 ? SIZE_MAX : room > 1 ? (size_t)room : 1;
    size_t cursor = row_of(family, family->chosen_pid);
    size_t first = cursor < lines ? 0 : cursor - lines + 1;
    layout.cursor = layout.table_heading + 1 + (int)(cursor - first);
    for (size_t row = first; row < family->living.count && row - first < lines; row++) {
        holding_print(terminal, family->run, &family->living.items[row], 0);
        terminal_end_line(terminal);
    }
    return layout;
}
