/* Sums of the sites' figures over whole stacks, in one pass over the stack tree. */
#pragma once

#include "analyzer/model/profile.h"

struct figures {
    int64_t measures[MEASURE_COUNT]; /* Meaningless where the profile's total is UNMEASURED. */
    int64_t value;                   /* The sum of a column that the caller chose. */
};

/* What each frame counts towards: its functions, say, or its files. Frame F has the keys from
 * keys[first[F]] to just before keys[first[F + 1]], innermost first. */
struct frame_keys {
    uint32_t *first;
    uint32_t *keys;
};

static inline void figures_add_site(struct figures *sum, const struct site *site, int64_t value)
{
#pragma GCC unroll 16
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        sum->measures[measure] += site->measures[measure];
    sum->value += value;
}

/* Returns, for each key, the sum over the sites that have it anywhere in their stack; a site
 * counts once however often the key recurs. `values` and `included` are indexed by site, and the
 * latter may be NULL for all. The caller frees the result. */
struct figures *tally_stacks(const struct profile *profile, const struct frame_keys *frame_keys,
                             size_t key_count, const int64_t *values, const bool *included);
