/* Values, shares and times, as people read them. */
#pragma once

#include "analyzer/analysis/weights.h"
#include "analyzer/base/text.h"
#include "analyzer/model/figure.h"

/* "At the peak", or "At snapshot 12". */
struct short_text weights_title(const struct weights *weights);

/* "1.5 KiB", "1,234" or "1.5 KiB/s". */
struct short_text text_value(enum unit unit, int64_t value);

/* " +/- 1.5 KiB"; empty for UNMEASURED. */
struct short_text text_margin(enum unit unit, int64_t margin);

/* The value, and its range if it has one: "1.2 KiB (1.0 KiB to 1.5 KiB)", or "1.2 KiB (or more)".
 * The caller frees it. */
char *figure_text(enum unit unit, struct figure figure);

/* "12.3%". A part never rounds to all or nothing: it is ">99.9%" or "<0.1%". */
struct short_text text_percent(int64_t part, int64_t whole);

/* "1.25 s", "3.0 MiB" or "12.5 Mi", for a result of plot_time. */
struct short_text plot_time_text(const struct profile *profile, int64_t time);

/* By the clock if the snapshot has one, else in the profile's unit. */
struct short_text snapshot_time_text(const struct profile *profile,
                                     const struct snapshot *snapshot);
