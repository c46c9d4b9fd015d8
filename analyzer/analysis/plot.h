/* The heap over time, in as many bars as a chart has room for. */
#pragma once

#include "analyzer/model/profile.h"

enum { MAX_BARS = 120 };

struct plot {
    int64_t bars[MAX_BARS];
    size_t snapshots[MAX_BARS]; /* The one that each bar is as high as, or follows. */
    int bar_count, peak_bar;
    int64_t top_bytes, end_time;
};

/* The snapshot's time in the profile's unit: nanoseconds, bytes or instructions. */
int64_t plot_time(const struct profile *profile, const struct snapshot *snapshot);

struct plot plot_snapshots(const struct profile *profile, int bar_count);
