/* The heap over time, in as many bars as a chart has room for. */
#pragma once

#include "analyzer/model/profile.h"
#include "analyzer/render/terminal.h"

enum { MAX_BARS = 120 };

struct plot {
    int64_t bars[MAX_BARS];
    size_t snapshots[MAX_BARS]; /* The one that each bar is as high as, or follows. */
    int bar_count, peak_bar;
    int64_t top_bytes, end_time;
};

/* The snapshot's time in the profile's unit: nanoseconds, bytes or instructions. */
int64_t plot_time(const struct profile *profile, const struct snapshot *snapshot);

/* The heap over time, in text. */

/* The lines of a chart besides its bars: one over them for the peak, and two for the time axis. */
enum { CHART_FRAME_LINES = 3 };

/* Draws `rows` lines of bars, as wide as the terminal. For curses, give it a terminal without
 * colour whose `out` is from open_memstream. */
void chart_print(struct terminal *terminal, const struct profile *profile, int rows);

enum { CHART_LAYERS = 5 };

/* The same in layers, each with its glyph. `layers` has CHART_LAYERS figures for each snapshot. */
void chart_print_stacked(struct terminal *terminal, const struct profile *profile,
                         const int64_t *layers, int rows);
const char *chart_layer_glyph(const struct terminal *terminal, size_t layer);
