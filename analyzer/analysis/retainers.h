/* What keeps reachable memory alive: the ways from roots, by the functions that a view blames. */
#pragma once

#include "analyzer/analysis/blame.h"
#include "analyzer/analysis/hops.h"

/* The blocks at the end of one way. */
struct retainer {
    uint32_t hop;
    struct amount amount;
};

struct root_share {
    uint32_t root;
    int64_t bytes; /* Of the ways that start there. */
    int64_t sole_bytes;
};

struct retainers {
    const struct blame *blame;
    struct hop_tree tree;           /* A group is a function. */
    ARRAY(struct retainer) list;    /* Largest first. */
    ARRAY(struct root_share) roots; /* Most sole bytes first. */
    int64_t total;
};

/* Empty for a profile with no inspection. */
struct retainers retainers_build(const struct blame *blame);
void retainers_free(struct retainers *retainers);

/* The largest that ends at the function, or NULL. */
const struct retainer *retainers_largest_of(const struct retainers *retainers, uint32_t function);
