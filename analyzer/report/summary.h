/* The default view: the answers to the usual questions, worked out once and then laid out. */
#pragma once

#include "analyzer/analysis/ranking.h"
#include "analyzer/report/report.h"

struct section {
    struct weights weights; /* Its values are freed once it is ranked. */
    struct ranking ranking;
};

struct summary {
    ARRAY(struct section) sections;     /* In the order shown. */
    bool one_metric;                    /* --metric or --snapshot chose the only section. */
    struct flat_table threads, regions; /* Ranked by the first section's metric. */
    char *unmeasured; /* The names of the usual metrics that the profile lacks, or NULL. */
};

/* The most functions that a section lists unless --top says otherwise. */
enum { USUAL_TOP = 8, ONE_METRIC_TOP = 20 };

void summary_print(const struct report *report, const struct summary *summary);
