/* One metric, as a number for each site. */
#pragma once

#include "analyzer/blame/blame.h"

enum unit { UNIT_BYTES, UNIT_COUNT, UNIT_BYTES_PER_SECOND };

struct metric_info {
    const char *name;    /* As --metric spells it. */
    const char *title;   /* "Live at exit". */
    const char *meaning; /* "bytes live at exit". */
    enum unit unit;
};

extern const struct metric_info metric_infos[METRIC_COUNT];
extern const enum measure metric_measures[METRIC_GROWTH]; /* The rest are no measures. */

struct weights {
    enum metric metric; /* METRIC_LIVE for a snapshot. */
    int64_t snapshot;   /* Or NOT_GIVEN. */
    bool is_running;    /* What is live is so now, and not at exit. */
    enum unit unit;
    int64_t *values; /* By site; 0 where --focus or --hide excludes it. */
    int64_t total;
    int64_t excluded; /* What --focus and --hide took away. */
    int64_t margin;   /* Of the total; UNMEASURED unless that is an estimate. */
};

/* Each fails, naming what is missing, if the profile lacks the metric or the snapshot. After a
 * failure there is nothing to free. */
bool weights_of_metric(struct weights *weights, const struct blame *blame, enum metric metric,
                       struct error *error);
bool weights_of_snapshot(struct weights *weights, const struct blame *blame, int64_t snapshot,
                         struct error *error);
/* At the end if the snapshot is NOT_GIVEN. */
bool weights_of_mapped(struct weights *weights, const struct blame *blame, int64_t snapshot,
                       struct error *error);
/* Says why the profile has none, and returns false. */
bool lacks_inspection(const struct profile *profile, const char *wanted, struct error *error);

/* As --metric and --snapshot ask. */
bool weights_select(struct weights *weights, const struct blame *blame, struct error *error);

/* Takes over `values`, by site, which the caller worked out. */
struct weights weights_adopt(const struct blame *blame, enum metric metric, int64_t *values);
struct weights weights_of_measure(const struct blame *blame, enum metric metric,
                                  enum measure measure);

/* The bytes behind one unit of a site's value. An estimate's variance is its value, times the
 * site's grain, over this. */
double weights_bytes_per_unit(enum unit unit, const struct site *site, int64_t value);

void weights_free(struct weights *weights);
