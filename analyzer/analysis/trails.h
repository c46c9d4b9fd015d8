/* Sets of sites, followed outwards from the allocation one caller at a time. This expands just the
 * parts of the bottom-up tree that are shown; the whole can have ten million nodes. */
#pragma once

#include "analyzer/analysis/weights.h"

struct trail {
    uint32_t site;
    struct cursor at;
};

/* Trails that stand in one function. */
struct bundle {
    struct trail *trails;
    size_t count;
    int64_t value;
    struct trail heaviest; /* Lends the bundle its line. */
};

struct bundles {
    struct bundle *items; /* Largest first. The caller frees them. */
    size_t count;
};

struct trail_splitter {
    const struct blame *blame;
    const int64_t *values;
    struct bundle all;
    uint32_t *bundle_of_function; /* Scratch; NO_ID between calls. */
};

/* Starts a trail at the blamed place of each included site; without `weightless`, only of those
 * that have a value. */
struct trail_splitter trails_start(const struct blame *blame, const struct weights *weights,
                                   bool weightless);
void trails_free(struct trail_splitter *splitter);

/* Reorders the bundle's trails into one bundle for each function. Ended trails are left out. */
struct bundles trails_split(struct trail_splitter *splitter, const struct bundle *bundle);

/* Moves the bundle's trails on to their callers, and splits them there. */
struct bundles trails_split_callers(struct trail_splitter *splitter, const struct bundle *bundle);
