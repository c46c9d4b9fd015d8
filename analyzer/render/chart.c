#include "analyzer/render/chart.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LABEL_COLUMNS = 10, MARGIN = LABEL_COLUMNS + 2, MAX_BARS = 120, EIGHTHS = 8, TICK_GAP = 18 };

struct plot {
    int64_t bars[MAX_BARS];
    int bar_count, peak_bar;
    int64_t top_bytes, end_time;
};

struct short_text text_duration(int64_t ns)
{
    struct short_text result;
    int64_t seconds = ns / 1000000000;
    if (ns < 1000000)
        snprintf(result.text, sizeof result.text, "%" PRId64 " us", ns / 1000);
    else if (seconds < 1)
        snprintf(result.text, sizeof result.text, "%.1f ms", (double)ns / 1e6);
    else if (seconds < 120)
        snprintf(result.text, sizeof result.text, "%.2f s", (double)ns / 1e9);
    else if (seconds < 7200)
        snprintf(result.text, sizeof result.text, "%d min %02d s", (int)(seconds / 60),
                 (int)(seconds % 60));
    else
        snprintf(result.text, sizeof result.text, "%d h %02d min", (int)(seconds / 3600),
                 (int)(seconds / 60 % 60));
    return result;
}

int64_t chart_time(const struct profile *profile, const struct snapshot *snapshot)
{
    int64_t time =
        profile->settings.time_unit == TIME_MS ? snapshot->time_ns : snapshot->time_bytes;
    return time < 0 ? 0 : time;
}

struct short_text chart_time_text(const struct profile *profile, int64_t time)
{
    if (profile->settings.time_unit == TIME_MS)
        return text_duration(time);
    struct short_text result = text_bytes(time);
    if (profile->settings.time_unit == TIME_INSTRUCTIONS)
        *strchr(result.text, 'B') = time < 1024 ? 'i' : '\0';
    return result;
}

struct short_text snapshot_time_text(const struct profile *profile, const struct snapshot *snapshot)
{
    if (snapshot->time_ns != UNMEASURED)
        return text_duration(snapshot->time_ns);
    return chart_time_text(profile, chart_time(profile, snapshot));
}

/* A bar is the highest snapshot that falls in it, so no spike is lost; or else the one before. */
static struct plot plot_snapshots(const struct profile *profile, int bar_count)
{
    struct plot plot = {.bar_count = bar_count, .top_bytes = 1, .end_time = 1};
    for (size_t i = 0; i < profile->snapshots.count; i++)
        if (chart_time(profile, &profile->snapshots.items[i]) > plot.end_time)
            plot.end_time = chart_time(profile, &profile->snapshots.items[i]);
    size_t peak = profile_peak_snapshot(profile);
    int filled = 0;
    int64_t previous = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        double position = (double)chart_time(profile, snapshot) / (double)plot.end_time;
        int bar = (int)fmin(position * bar_count, bar_count - 1);
        for (; filled < bar; filled++)
            plot.bars[filled] = previous;
        if (filled == bar)
            filled++;
        previous = snapshot->heap_bytes;
        if (previous > plot.bars[bar])
            plot.bars[bar] = previous;
        if (previous > plot.top_bytes)
            plot.top_bytes = previous;
        if (i == peak)
            plot.peak_bar = bar;
    }
    return plot;
}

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

/* `row` counts from 1 at the bottom. */
static void print_bars(struct terminal *terminal, const struct plot *plot, int row, int rows)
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
        if (filled <= 0)
            continue;
        int shape = filled > EIGHTHS ? EIGHTHS - 1 : filled - 1;
        terminal_move_to(terminal, MARGIN + bar);
        terminal_print(terminal, bar == plot->peak_bar ? STYLE_ALERT : STYLE_PLAIN, "%s",
                       terminal_glyph(terminal, blocks[shape], ascii[shape]));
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
        struct short_text label = chart_time_text(
            profile, tick == ticks ? plot->end_time : plot->end_time / ticks * tick);
        int length = (int)strlen(label.text);
        terminal_move_to(terminal, MARGIN + plot->bar_count * tick / ticks -
                                       (tick == ticks ? length : length / 2 + 1));
        terminal_print(terminal, STYLE_FAINT, "%s", label.text);
    }
    terminal_end_line(terminal);
}

void chart_print(struct terminal *terminal, const struct profile *profile, int rows)
{
    int bar_count = terminal->width - MARGIN - 1;
    struct plot plot = plot_snapshots(profile, (int)fmax(1, fmin(bar_count, MAX_BARS)));
    print_peak_mark(terminal, profile, &plot);
    for (int row = rows; row > 0; row--)
        print_bars(terminal, &plot, row, rows);
    print_time_axis(terminal, profile, &plot);
}
