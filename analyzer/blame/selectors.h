/* The options that every view and export shares: what to measure, and which stacks and frames. */
#pragma once

#include "analyzer/base/error.h"
#include "common/options.h"

enum metric {
    METRIC_DEFAULT = -1, /* Not given: the peak, or the bytes live at --snapshot. */
    METRIC_PEAK,
    METRIC_LIVE,
    METRIC_ALLOCATED,
    METRIC_CALLS,
    METRIC_TEMPORARY,
    METRIC_GROWTH,
    METRIC_LOST, /* These two need an inspection. */
    METRIC_PINNED,
    METRIC_MAPPED,
    METRIC_RESIDENT, /* These two need a reading of the pages. */
    METRIC_UNTOUCHED,
    METRIC_COUNT
};

enum { NOT_GIVEN = -1 };

struct selectors {
    enum metric metric;
    int64_t snapshot; /* Or NOT_GIVEN. */
    int64_t top;      /* 0 for all; NOT_GIVEN leaves it to the view. */
    struct option_list focus, hide, alloc_fns;
    bool fold, short_names;
};

#define SELECTORS_DEFAULTS                                                                         \
    {                                                                                              \
        .metric = METRIC_DEFAULT, .snapshot = NOT_GIVEN, .top = NOT_GIVEN, .fold = true,           \
        .short_names = true                                                                        \
    }

/* Three tables over one struct selectors, so that a command takes only those that it honours. */
extern const struct option_spec metric_option_specs[]; /* --metric, --snapshot */
extern const struct option_spec top_option_specs[];    /* --top */
extern const struct option_spec blame_option_specs[];  /* --focus, --hide, --alloc-fn and so on */

/* Refuses selectors that contradict each other. */
bool selectors_check(const struct selectors *selectors, struct error *error);

/* How many entries to show: --top if given, else `usual`. SIZE_MAX stands for all. */
size_t selectors_limit(const struct selectors *selectors, size_t usual);
