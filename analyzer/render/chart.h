/* The heap over time, in text. */
#pragma once

#include "analyzer/base/text.h"
#include "analyzer/model/profile.h"
#include "analyzer/render/terminal.h"

/* The lines of a chart besides its bars: one over them for the peak, and two for the time axis. */
enum { CHART_FRAME_LINES = 3 };

/* Draws `rows` lines of bars, as wide as the terminal. For curses, give it a terminal without
 * colour whose `out` is from open_memstream. */
void chart_print(struct terminal *terminal, const struct profile *profile, int rows);

/* The snapshot's time in the profile's unit: nanoseconds, bytes or instructions. */
int64_t chart_time(const struct profile *profile, const struct snapshot *snapshot);

/* "1.25 s", "3.0 MiB" or "12.5 Mi", for a result of chart_time. */
struct short_text chart_time_text(const struct profile *profile, int64_t time);

/* By the clock if the snapshot has one, else in the profile's unit. */
struct short_text snapshot_time_text(const struct profile *profile,
                                     const struct snapshot *snapshot);

/* "850 us", "12.0 ms", "1.25 s", "2 min 05 s", "3 h 20 min". */
struct short_text text_duration(int64_t ns);
