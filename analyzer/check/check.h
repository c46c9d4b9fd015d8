/* `massline check`: makes a figure for each budget, and judges it by model/figure.h. */
#pragma once

#include "analyzer/analysis/flat.h"

enum budget_kind {
    BUDGET_PEAK,
    BUDGET_LIVE,
    BUDGET_ALLOCATIONS,
    BUDGET_FREES, /* These two are counted only in regions, and have no limit on growth. */
    BUDGET_MAPPINGS,
    BUDGET_LOST,
    BUDGET_RSS,
    BUDGET_KINDS
};

struct check_options {
    int64_t limits[BUDGET_KINDS]; /* These two are NOT_GIVEN where there is no budget. */
    double growth_percents[BUDGET_KINDS];
    enum grouping by;
    const char *baseline;
    struct option_list suppressions;
    bool whole_run, require_clean_exit, json, markdown;
    struct selectors selectors;
};

static inline bool check_wants(const struct check_options *options, enum budget_kind kind)
{
    return options->limits[kind] != NOT_GIVEN || options->growth_percents[kind] >= 0;
}

/* With a baseline, --max-lost is what may be added to its losses. */
static inline bool check_limits_new_losses(const struct check_options *options)
{
    return options->baseline && options->limits[BUDGET_LOST] != NOT_GIVEN;
}

/* If so, a limit on growth holds each region to its own figure in the baseline. */
static inline bool check_is_by_region(const struct check_options *options, enum budget_kind kind)
{
    return options->by == BY_REGION && options->baseline && kind != BUDGET_LOST &&
           kind != BUDGET_RSS;
}

/* Prints the verdicts on the files, which end with NULL, or an error. Returns the exit status. */
int check_files(const struct check_options *options, char *const *paths);
