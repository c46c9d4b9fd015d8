/* Inclusive totals: the sums of the sites' figures over whole stacks, in one walk of the stack
 * tree. A site counts once towards a key, however often that recurs in its stack. */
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
    bool by_stack; /* `first` is indexed by the stack that ends in the frame instead. */
};

static inline void figures_add_site(struct figures *sum, const struct site *site, int64_t value)
{
#pragma GCC unroll 16
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        sum->measures[measure] += site->measures[measure];
    sum->value += value;
}

static inline void figures_add(struct figures *sum, const struct figures *more)
{
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        sum->measures[measure] += more->measures[measure];
    sum->value += more->value;
}

/* Returns, for each key, the sum over the sites that have it anywhere in their stack. `values` and
 * `included` are indexed by site, and the latter may be NULL for all. The caller frees the result.
 */
struct figures *tally_stacks(const struct profile *profile, const struct frame_keys *frame_keys,
                             size_t key_count, const int64_t *values, const bool *included);

/* The same for one set of sites after another, each at a cost that follows only its own stacks. */
struct tally *tally_new(const struct profile *profile, const struct frame_keys *frame_keys,
                        size_t key_count);
void tally_free(struct tally *tally);

void tally_add(struct tally *tally, uint32_t site, int64_t value);

/* Calls `take` with the sum of the values of each key that was met, and forgets the sites. */
void tally_drain(struct tally *tally, void (*take)(void *context, uint32_t key, int64_t value),
                 void *context);
