#include "analyzer/analysis/plot.h"

#include <math.h>

int64_t plot_time(const struct profile *profile, const struct snapshot *snapshot)
{
    int64_t time =
        profile->settings.time_unit == TIME_MS ? snapshot->time_ns : snapshot->time_bytes;
    return time < 0 ? 0 : time;
}

/* A bar is the highest snapshot that falls in it, so no spike is lost; or else the one before. */
struct plot plot_snapshots(const struct profile *profile, int bar_count)
{
    struct plot plot = {.bar_count = bar_count, .top_bytes = 1, .end_time = 1};
    for (size_t i = 0; i < profile->snapshots.count; i++)
        if (plot_time(profile, &profile->snapshots.items[i]) > plot.end_time)
            plot.end_time = plot_time(profile, &profile->snapshots.items[i]);
    size_t peak = profile_peak_snapshot(profile);
    int filled = 0;
    int64_t previous = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        double position = (double)plot_time(profile, snapshot) / (double)plot.end_time;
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
