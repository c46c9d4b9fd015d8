/* What changed between two profiles, by function. */
#pragma once

#include "analyzer/analysis/weights.h"
#include "analyzer/compare/matching.h"

/* A function, or a caller of its parent. */
struct difference {
    char *name;
    char *where;     /* In the newer profile, if it has a value there. */
    uint32_t parent; /* NO_ID for a blamed function. */
    int64_t values[SIDES];
    int64_t blocks[SIDES];              /* 0 unless `has_blocks`. */
    double variances[SIDES];            /* Of values that are estimates; else 0. */
    int64_t weight;                     /* The size of the change, by which siblings are ordered. */
    bool broken_down;                   /* It dominates, and several of its callers changed. */
    uint32_t first_child, next_sibling; /* Among those that changed; or NO_ID. */
    int64_t heaviest_site;              /* The value that lent it `where`. */
    enum side heaviest_side;
};

struct comparison {
    enum metric metric;
    int64_t snapshots[SIDES]; /* Or NOT_GIVEN. */
    bool is_running;          /* Either side is of a program that had yet to end. */
    enum unit unit;
    bool has_blocks;
    int64_t margin;    /* Of the change in the total; UNMEASURED if both sides are exact. */
    double deviations; /* How many standard ones make a function's change more than noise. */
    int64_t totals[SIDES], blocks[SIDES];
    ARRAY(struct difference) differences;
    uint32_t first; /* The function that changed most, or NO_ID. */
};

/* Keeps nothing of its arguments. */
struct comparison comparison_build(const struct blame *const blames[SIDES],
                                   const struct weights weights[SIDES]);
void comparison_free(struct comparison *comparison);

/* All that the functions moved, as a fraction of the larger total. */
double comparison_significance(const struct comparison *comparison);
