#include "analyzer/top/frame.h"

#include <limits.h>
#include <string.h>

#include "analyzer/analysis/ranking.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"

enum {
    HEADER_LINES = 4,
    PLAIN_CHILDREN = 15,
    MOST_WARNINGS = 2, /* On a screen. */
    PLAIN_CHART_ROWS = 8,
    LEAST_HEIGHT_WITH_CHART = 16,
    LEAST_WIDTH_WITH_COUNTS = 80,
    SPECK_FRACTION = 200, /* A caller with less of the whole gets no line. */
};

static void print_header(struct terminal *terminal, const struct watch *watch)
{
    const struct profile *profile = watch->profile;
    const struct snapshot *now = watch_present(watch);
    const struct snapshot *peak = &profile->snapshots.items[profile_peak_snapshot(profile)];
    char *state = ending_text(profile);
    char *command = command_text(profile);
    terminal_print(terminal, STYLE_STRONG, "PID %d  %s  %s  %s", (int)watch->target->pid, state,
                   text_duration(now->time_ns).text, command);
    free(command);
    free(state);
    terminal_end_line(terminal);

    terminal_print(terminal, STYLE_PLAIN, "Heap %s   Peak %s%s", text_bytes(now->heap_bytes).text,
                   text_bytes(peak->heap_bytes).text,
                   text_margin(UNIT_BYTES, profile_peak_margin(profile)).text);
    if (now->gauges[GAUGE_RSS] != UNMEASURED)
        terminal_print(terminal, STYLE_PLAIN, "   RSS %s", text_bytes(now->gauges[GAUGE_RSS]).text);
    if (now->gauges[GAUGE_MAPPED] > 0)
        terminal_print(terminal, STYLE_PLAIN, "   Mapped %s",
                       text_bytes(now->gauges[GAUGE_MAPPED]).text);
    if (now->blocks != UNMEASURED)
        terminal_print(terminal, STYLE_PLAIN, "   Blocks %s", text_count(now->blocks).text);
    terminal_end_line(terminal);

    terminal_print(terminal, STYLE_PLAIN, "Rate %s allocations/s, %s/s   So far %s",
                   text_count(watch->allocations_per_second).text,
                   text_bytes(watch->bytes_per_second).text,
                   text_count(profile_total(profile, MEASURE_ALLOCATIONS)).text);
    terminal_end_line(terminal);

    if (profile_is_sampled(profile))
        terminal_print(terminal, STYLE_ALERT, "Estimates, sampled every %s. ",
                       text_bytes(profile->sampling.interval_bytes).text);
    if (now->gauges[GAUGE_OWN_RSS] != UNMEASURED)
        terminal_print(terminal, STYLE_FAINT, "RSS is without massline's own %s",
                       text_bytes(now->gauges[GAUGE_OWN_RSS]).text);
    terminal_end_line(terminal);
}

/* Returns the number of lines. */
static int print_warnings(struct terminal *terminal, const struct profile *profile, int most)
{
    int lines = 0;
    if (profile->failed_allocations > 0) {
        terminal_print(terminal, STYLE_ALERT, "Failed allocations: %s",
                       text_count(profile->failed_allocations).text);
        terminal_end_line(terminal);
        lines++;
    }
    for (size_t i = 0; i < profile->warnings.count && lines < most; i++, lines++) {
        size_t unshown = lines + 1 == most ? profile->warnings.count - i - 1 : 0;
        terminal_print(terminal, STYLE_ALERT, "%s", profile->complete ? "Warning" : "Incomplete");
        if (unshown > 0)
            terminal_print(terminal, STYLE_ALERT, " (and %zu more)", unshown);
        terminal_print(terminal, STYLE_ALERT, ": %s", profile->warnings.items[i].message);
        terminal_end_line(terminal);
    }
    return lines;
}

static void print_recent_chart(struct terminal *terminal, const struct watch *watch, int rows)
{
    struct profile recent = {.settings.time_unit = TIME_MS};
    int64_t start_ns = watch_present(watch)->time_ns - RECENT_SECONDS * INT64_C(1000000000);
    for (size_t i = 0; i < watch->recent.count; i++) {
        struct snapshot snapshot = watch->recent.items[i];
        snapshot.time_ns -= start_ns > 0 ? start_ns : 0;
        array_push(&recent.snapshots, snapshot);
    }
    chart_print(terminal, &recent, rows);
    array_free(&recent.snapshots);
}

struct table {
    struct terminal *terminal;
    const struct blame *blame;
    const struct weights *weights;
    int lines_left;
};

static void print_cells(struct terminal *terminal, enum style style, const char *first,
                        const char *second, const char *blocks, const char *calls)
{
    terminal_print(terminal, style, "%12s %10s ", first, second);
    if (terminal->width >= LEAST_WIDTH_WITH_COUNTS)
        terminal_print(terminal, style, "%11s %13s ", blocks, calls);
}

static void print_entry(struct table *table, const struct ranking_entry *entry, int depth)
{
    struct terminal *terminal = table->terminal;
    const struct figures *figures = &entry->figures;
    const struct weights *weights = table->weights;
    print_cells(terminal, STYLE_PLAIN, text_value(weights->unit, figures->value).text,
                weights->metric == METRIC_GROWTH
                    ? text_bytes(figures->measures[MEASURE_LIVE_BYTES]).text
                    : text_percent(figures->value, weights->total).text,
                text_count(figures->measures[MEASURE_LIVE_BLOCKS]).text,
                text_count(figures->measures[MEASURE_ALLOCATIONS]).text);
    terminal_print(terminal, STYLE_PLAIN, " %*s%s", 2 * depth, "", depth ? "from " : "");
    terminal_print_name(terminal, STYLE_PLAIN, blame_function_name(table->blame, entry->call_site),
                        terminal_room(terminal));
    char *location = blame_location_text(table->blame, entry->call_site);
    if (*location && terminal_columns(location) + 2 <= terminal_room(terminal))
        terminal_print(terminal, STYLE_FAINT, "  %s", location);
    free(location);
    terminal_end_line(terminal);
}

/* A function's callers get at most half of the lines that are left, so that they cannot push the
 * next function off the screen. */
static void print_ranking(struct table *table, const struct ranking *ranking, int depth, int lines)
{
    int floor = table->lines_left - lines;
    size_t count = ranking->count;
    while (depth > 0 && count > 0 && table->blame->selectors->top == NOT_GIVEN &&
           ranking->items[count - 1].figures.value < table->weights->total / SPECK_FRACTION)
        count--;
    for (size_t i = 0; i < count && table->lines_left > floor; i++) {
        print_entry(table, &ranking->items[i], depth);
        int left = --table->lines_left - floor;
        int for_the_rest = (int)(count - i - 1);
        print_ranking(table, &ranking->items[i].callers, depth + 1,
                      left - (for_the_rest < left / 2 ? for_the_rest : left / 2));
    }
}

static const struct {
    enum metric metric;
    const char *title, *state;
} orders[] = {
    [TOP_BY_LIVE] = {METRIC_LIVE, "Live", "allocated"},
    [TOP_BY_GROWTH] = {METRIC_GROWTH, "Growth", "growing"},
    [TOP_BY_MAPPED] = {METRIC_MAPPED, "Mapped", "mapped"},
    [TOP_BY_RESIDENT] = {METRIC_RESIDENT, "Resident", "resident"},
    [TOP_BY_UNTOUCHED] = {METRIC_UNTOUCHED, "Untouched", "untouched"},
};

static void print_table(struct terminal *terminal, const struct watch *watch,
                        const struct top_view *view, int lines)
{
    bool by_growth = view->order == TOP_BY_GROWTH;
    int64_t span_ns = 0;
    struct weights weights;
    struct error lack;
    if (by_growth) {
        weights = watch_growth(watch, &span_ns);
    } else if (!weights_of_metric(&weights, watch->blame, orders[view->order].metric, &lack)) {
        terminal_print(terminal, STYLE_ALERT, "%s", lack.message);
        terminal_end_line(terminal);
        return;
    }
    print_cells(terminal, STYLE_HEADING, orders[view->order].title, by_growth ? "Live" : "Share",
                "Blocks", "Calls");
    terminal_print(terminal, STYLE_HEADING, " Function");
    if (by_growth)
        terminal_print(terminal, STYLE_HEADING, " (over %s)", text_duration(span_ns).text);
    else if (view->order >= TOP_BY_RESIDENT)
        terminal_print(terminal, STYLE_HEADING, " (at the fullest, %s)",
                       text_duration(watch->profile->residency->time_ns).text);
    terminal_end_line(terminal);

    size_t limit = view->limit < (size_t)lines ? view->limit : (size_t)lines;
    struct ranking ranking = ranking_build(watch->blame, &weights, limit);
    struct table table = {terminal, watch->blame, &weights, lines};
    print_ranking(&table, &ranking, 0, lines);
    if (ranking.count == 0) {
        terminal_print(terminal, STYLE_FAINT, "  Nothing is %s.", orders[view->order].state);
        terminal_end_line(terminal);
    }
    ranking_free(&ranking);
    weights_free(&weights);
}

struct top_layout top_frame_print(struct terminal *terminal, const struct watch *watch,
                                  const struct top_view *view)
{
    struct top_layout layout = {.warnings = HEADER_LINES};
    print_header(terminal, watch);
    layout.chart = layout.warnings +
                   print_warnings(terminal, watch->profile, view->height ? MOST_WARNINGS : INT_MAX);
    layout.table_heading = layout.chart;
    if (view->height == 0 || view->height >= LEAST_HEIGHT_WITH_CHART) {
        int rows = view->height ? view->height / 4 + 1 : PLAIN_CHART_ROWS;
        if (view->since_start || watch->recent.count == 0)
            chart_print(terminal, watch->profile, rows);
        else
            print_recent_chart(terminal, watch, rows);
        layout.table_heading += rows + CHART_FRAME_LINES;
    }
    layout.children_heading = layout.table_heading;
    if (view->height == 0 || view->height >= LEAST_HEIGHT_WITH_CHART)
        layout.table_heading +=
            process_list_print_children(terminal, &watch->process_list, watch->target->pid,
                                        view->height ? view->height / 6 : PLAIN_CHILDREN);
    int lines = view->height ? view->height - layout.table_heading - 1 : INT_MAX;
    print_table(terminal, watch, view, lines > 1 ? lines : 1);
    return layout;
}
