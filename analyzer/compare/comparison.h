/* What changed between two profiles, by function and by line. */
#pragma once

#include "analyzer/analysis/flat.h"
#include "analyzer/compare/matching.h"
#include "analyzer/model/figure.h"

/* A row of the chosen grouping, a caller of its parent, or one of its parent's lines. */
struct difference {
    char *name;
    char *where;      /* "a.c:7" in the newer profile; just "a.c" for several lines; or "". */
    bool is_line;     /* One of its parent's. */
    bool is_old_line; /* Only the older profile has its line, so `where` is as of that. */
    uint32_t parent;  /* NO_ID at the top. */
    int64_t values[SIDES];
    int64_t blocks[SIDES];   /* 0 unless `has_blocks`. */
    double variances[SIDES]; /* Of values that are estimates; else 0. */
    int64_t calls[SIDES];    /* Allocations and frees that were recorded. */
    int64_t weight;          /* The size of the change, by which siblings are ordered. */
    bool broken_down;        /* It dominates, and several of its callers changed. */
    uint32_t line_count;     /* Changed or not. */
    uint32_t first_child, first_line, next_sibling; /* Among those that changed; or NO_ID. */
};

struct comparison {
    enum metric metric;
    enum grouping grouping;
    int64_t snapshots[SIDES]; /* Or NOT_GIVEN. */
    bool is_running;          /* Either side is of a program that had yet to end. */
    bool is_of_one_process;
    bool has_calls; /* The sides' counts of calls are those of their own moments. */
    enum unit unit;
    bool has_blocks;
    int64_t margin;    /* Of the change in the total; UNMEASURED if both sides are exact. */
    enum trend trend;  /* Of the true total. */
    const char *doubt; /* Why that is open, unless only for the noise of sampling; else NULL. */
    double deviations; /* How many standard ones make a function's change more than noise. */
    int64_t interval_bytes; /* Of sampling, on the newer side. */
    int64_t totals[SIDES], blocks[SIDES];
    ARRAY(struct difference) differences;
    uint32_t first; /* The function that changed most, or NO_ID. */
};

/* Keeps nothing of its arguments. */
struct comparison comparison_build(const struct blame *const blames[SIDES],
                                   const struct weights weights[SIDES], enum grouping grouping);

/* For two profiles of one process. Under sampling, the blocks that stayed are the same samples in
 * both. The usual allowance for noise would then hide real growth, so a row is left out only if
 * its samples are the same. The margin of the total is then an upper bound. */
struct comparison comparison_of_snapshots(const struct blame *const blames[SIDES],
                                          const struct weights weights[SIDES],
                                          enum grouping grouping);

void comparison_free(struct comparison *comparison);

/* All that the functions moved, as a fraction of the larger total. */
double comparison_significance(const struct comparison *comparison);
