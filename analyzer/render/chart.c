#include "analyzer/render/chart.h"

#include <math.h>
#include <string.h>

#include "analyzer/render/quantities.h"

enum { NEAR_BARS = 3 };

int64_t plot_time(const struct profile *profile, const struct snapshot *snapshot)
{
    int64_t time =
        profile->settings.time_unit == TIME_MS ? snapshot->time_ns : snapshot->time_bytes;
    return time < 0 ? 0 : time;
}

static void raise_bars(struct plot *plot, int first, int last, size_t snapshot, int64_t bytes)
{
    for (int bar = first; bar <= last; bar++) {
        if (bytes > plot->bars[bar]) {
            plot->bars[bar] = bytes;
            plot->snapshots[bar] = snapshot;
        }
    }
    plot->top_bytes = bytes > plot->top_bytes ? bytes : plot->top_bytes;
}

/* A bar is the highest that the heap was in its time. A level lasts until the next snapshot. What
 * was seen between two has no time of its own, so it fills the bars between them; but where those
 * lie far apart, only if it was a spike above both, and not the step from one to the other. */
static struct plot plot_snapshots(const struct profile *profile, int bar_count)
{
    struct plot plot = {.bar_count = bar_count, .top_bytes = 1, .end_time = 1};
    for (size_t i = 0; i < profile->snapshots.count; i++)
        if (plot_time(profile, &profile->snapshots.items[i]) > plot.end_time)
            plot.end_time = plot_time(profile, &profile->snapshots.items[i]);
    size_t peak = profile_peak_snapshot(profile);
    int previous_bar = 0;
    int64_t previous = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        double position = (double)plot_time(profile, snapshot) / (double)plot.end_time;
        int bar = (int)fmin(position * bar_count, bar_count - 1);
        int64_t between = snapshot->highest_bytes;
        raise_bars(&plot, previous_bar, bar, i - (i > 0), previous);
        raise_bars(&plot, bar, bar, i, snapshot->heap_bytes);
        if (bar - previous_bar <= NEAR_BARS ||
            (between > previous && between > snapshot->heap_bytes))
            raise_bars(&plot, previous_bar + (previous_bar < bar), bar, i, between);
        if (i == peak)
            plot.peak_bar = bar;
        previous = snapshot->heap_bytes;
        previous_bar = bar;
    }
    return plot;
}

enum { LABEL_COLUMNS = 10, MARGIN = LABEL_COLUMNS + 2, EIGHTHS = 8, TICK_GAP = 18 };

static void print_peak_mark(struct terminal *terminal, const struct profile *profile,
                            const struct plot *plot)
{
    const struct snapshot *peak = &profile->snapshots.items[profile_peak_snapshot(profile)];
    const char *arrow = terminal_glyph(terminal, "▼", "v");
    char *label = xasprintf("peak %s", text_bytes(peak->heap_bytes).text);
    int length = (int)strlen(label) + 1;
    if (plot->peak_bar + length < plot->bar_count) {
        terminal_move_to(terminal, MARGIN + plot->peak_bar);
        terminal_print(terminal, STYLE_ALERT, "%s %s", arrow, label);
    } else {
        terminal_move_to(terminal, MARGIN + plot->peak_bar - length);
        terminal_print(terminal, STYLE_ALERT, "%s %s", label, arrow);
    }
    terminal_end_line(terminal);
    free(label);
}

const char *chart_layer_glyph(const struct terminal *terminal, size_t layer)
{
    static const char *const shades[CHART_LAYERS] = {"█", "░", "▓", "▒", "·"};
    static const char *const ascii[CHART_LAYERS] = {"#", "=", "@", ":", "."};
    return terminal_glyph(terminal, shades[layer], ascii[layer]);
}

/* The layer at that height, or the highest that has anything. */
static size_t layer_at(const int64_t *layers, double bytes)
{
    size_t found = 0;
    for (size_t layer = 0; layer < CHART_LAYERS && bytes > 0; layer++) {
        found = layers[layer] > 0 ? layer : found;
        bytes -= (double)layers[layer];
    }
    return found;
}

/* `row` counts from 1 at the bottom. `layers` may be NULL. */
static void print_bars(struct terminal *terminal, const struct plot *plot, const int64_t *layers,
                       int row, int rows)
{
    static const char *const blocks[EIGHTHS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const ascii[EIGHTHS] = {"_", ".", ".", ":", ":", ":", "#", "#"};
    if (row == rows || row == rows / 2) {
        int64_t bytes = row == rows ? plot->top_bytes : plot->top_bytes / rows * row;
        terminal_print(terminal, STYLE_FAINT, "%*s %s", LABEL_COLUMNS, text_bytes(bytes).text,
                       terminal_glyph(terminal, "┤", "+"));
    } else {
        terminal_move_to(terminal, MARGIN - 1);
        terminal_print(terminal, STYLE_FAINT, "%s", terminal_glyph(terminal, "│", "|"));
    }
    for (int bar = 0; bar < plot->bar_count; bar++) {
        double height = (double)plot->bars[bar] / (double)plot->top_bytes * rows * EIGHTHS;
        int filled = (int)(plot->bars[bar] > 0 ? fmax(1, round(height)) : 0) - (row - 1) * EIGHTHS;
        if (filled <= (layers ? EIGHTHS / 2 - 1 : 0))
            continue;
        int shape = filled > EIGHTHS ? EIGHTHS - 1 : filled - 1;
        terminal_move_to(terminal, MARGIN + bar);
        const char *glyph = terminal_glyph(terminal, blocks[shape], ascii[shape]);
        if (layers)
            glyph =
                chart_layer_glyph(terminal, layer_at(layers + plot->snapshots[bar] * CHART_LAYERS,
                                                     (row - 0.5) / rows * (double)plot->top_bytes));
        terminal_print(terminal, bar == plot->peak_bar ? STYLE_ALERT : STYLE_PLAIN, "%s", glyph);
    }
    terminal_end_line(terminal);
}

static void print_time_axis(struct terminal *terminal, const struct profile *profile,
                            const struct plot *plot)
{
    static const char *const units[] = {
        [TIME_MS] = "time", [TIME_BYTES] = "alloc+free", [TIME_INSTRUCTIONS] = "instr."};
    int ticks = plot->bar_count >= 4 * TICK_GAP ? 4 : 2;
    terminal_print(terminal, STYLE_FAINT, "%*s %s", LABEL_COLUMNS, "0",
                   terminal_glyph(terminal, "└", "+"));
    for (int bar = 1, tick = 1; bar <= plot->bar_count; bar++) {
        bool marked = bar == plot->bar_count * tick / ticks;
        terminal_print(terminal, STYLE_FAINT, "%s",
                       marked ? terminal_glyph(terminal, "┬", "+")
                              : terminal_glyph(terminal, "─", "-"));
        tick += marked;
    }
    terminal_end_line(terminal);
    terminal_print(terminal, STYLE_FAINT, "%*s 0", LABEL_COLUMNS,
                   units[profile->settings.time_unit]);
    for (int tick = 1; tick <= ticks; tick++) {
        struct short_text label =
            plot_time_text(profile, tick == ticks ? plot->end_time : plot->end_time / ticks * tick);
        int length = (int)strlen(label.text);
        terminal_move_to(terminal, MARGIN + plot->bar_count * tick / ticks -
                                       (tick == ticks ? length : length / 2 + 1));
        terminal_print(terminal, STYLE_FAINT, "%s", label.text);
    }
    terminal_end_line(terminal);
}

void chart_print_stacked(struct terminal *terminal, const struct profile *profile,
                         const int64_t *layers, int rows)
{
    int bar_count = terminal->width - MARGIN - 1;
    struct plot plot = plot_snapshots(profile, (int)fmax(1, fmin(bar_count, MAX_BARS)));
    print_peak_mark(terminal, profile, &plot);
    for (int row = rows; row > 0; row--)
        print_bars(terminal, &plot, layers, row, rows);
    print_time_axis(terminal, profile, &plot);
}

void chart_print(struct terminal *terminal, const struct profile *profile, int rows)
{
    chart_print_stacked(terminal, profile, NULL, rows);
}
