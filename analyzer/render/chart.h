/* The heap over time, in text. */
#pragma once

#include "analyzer/model/profile.h"
#include "analyzer/render/terminal.h"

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
