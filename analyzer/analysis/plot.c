#include "analyzer/analysis/plot.h"

#include <math.h>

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
struct plot plot_snapshots(const struct profile *profile, int bar_count)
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
