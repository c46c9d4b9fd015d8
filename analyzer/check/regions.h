/* Budgets of regions: of those that --focus chooses together, or of each one against a baseline. */
#pragma once

#include "analyzer/analysis/regions.h"
#include "analyzer/check/check.h"
#include "analyzer/model/figure.h"

/* One budget's quantity, on one side. */
struct measured {
    struct figure figure;
    const struct blame *blame; /* Of the process that the weights are of. */
    struct weights weights;    /* Without values if no function can be blamed. */
    const char *caption;       /* What the weights are, if they do not add up to the figure. */
    struct call_view *calls;   /* The owner of `blame`, if that is not the subject's. */
};

#define REGION_PEAK_CAPTION "all that its visits allocated:"

void measured_free(struct measured *measured);

/* True if --focus has chosen only regions, in a profile that counts their visits. */
bool regions_are_chosen(const struct blame *blame);

/* Fails if the chosen regions were never visited while the run was recording. */
bool regions_check_visited(const struct blame *blame, struct error *error);

/* For chosen regions. False if the sites are to give this budget's figure. Weights that are to be
 * compared with a baseline's are of one metric whatever the profile. */
bool regions_measure(struct measured *measured, const struct blame *blame, enum budget_kind kind,
                     bool is_compared);

/* A region that ran in the profile to judge. */
struct region_pair {
    const char *name;
    uint32_t functions[2]; /* By enum side. The baseline's is NO_ID if it did not run there. */
    struct region_totals totals[2];
};

struct region_pairs {
    ARRAY(struct region_pair) paired, added;
    ARRAY(const char *) gone; /* Those that ran only in the baseline. */
};

/* Pairs regions by name; with a --focus, only the chosen ones. */
struct region_pairs region_pairs_find(const struct blame *const blames[2]);
void region_pairs_free(struct region_pairs *pairs);

/* `kind` is any budget but losses and RSS. */
struct figure region_figure(const struct profile *profile, const struct region_totals *totals,
                            enum budget_kind kind);

/* What explains that figure of one region. */
struct weights region_weights(const struct blame *blame, uint32_t function, enum budget_kind kind);
