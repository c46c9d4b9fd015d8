/* The answers to the usual questions: a ranking for each metric, and the threads and regions. */
#pragma once

#include "analyzer/analysis/flat.h"
#include "analyzer/analysis/ranking.h"
#include "analyzer/analysis/savings.h"

struct section {
    struct weights weights; /* Its values are freed once it is ranked. */
    struct ranking ranking;
};

struct summary {
    ARRAY(struct section) sections;     /* In the order shown. */
    bool one_metric;                    /* --metric or --snapshot chose the only section. */
    struct flat_table threads, regions; /* Ranked by the first section's metric. */
    struct savings savings;
    char *unmeasured; /* The names of the usual metrics that the profile lacks, or NULL. */
};

/* The most functions that a section lists unless --top says otherwise. */
enum { USUAL_TOP = 8, ONE_METRIC_TOP = 20 };

/* Fails, leaving nothing to free, if the profile lacks the metric that the selectors chose. */
bool summary_build(struct summary *summary, const struct blame *blame, struct error *error);
void summary_free(struct summary *summary);
