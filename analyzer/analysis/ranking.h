/* Who is to blame: the functions with most of a metric, and how each was reached. A function that
 * dominates and has several callers may be a wrapper that no list knows, so it is broken down by
 * its callers, and those by theirs. */
#pragma once

#include "analyzer/analysis/weights.h"

enum {
    CHAIN_LIMIT = 8,
    DOMINANT_FRACTION = 3, /* A third of the whole. Wrappers come in sets: malloc, realloc, ... */
};

struct ranking {
    struct culprit *items; /* Largest first, but for a run-time library's reserves. */
    size_t count;
    size_t hidden_count; /* Those past the limit. */
    int64_t hidden_value;
};

/* A step on the heaviest path outwards. */
struct chain_link {
    uint32_t place;
    int64_t value; /* How much of the culprit's value came this way. */
};

struct culprit {
    uint32_t place;         /* The line with most of the value. */
    uint32_t via;           /* The folded function that it called, or NO_ID. */
    uint32_t region;        /* The function id of the region around most of it, or NO_ID. */
    struct figures figures; /* Of all its sites; `value` is the metric. */
    struct ranking callers; /* Empty unless it is broken down. */
    struct chain_link chain[CHAIN_LIMIT]; /* Otherwise, its callers, innermost first. */
    size_t chain_length;
    bool chain_continues;
};

/* A leak is worth finding however small it is. */
static inline bool small_entries_matter(const struct weights *weights)
{
    return weights->metric == METRIC_LIVE || weights->metric == METRIC_GROWTH ||
           weights->metric == METRIC_LOST;
}

/* The next step of a breakdown or a chain. It takes a function's calls to itself as one; and in a
 * stripped library, a nearby exported function says more than the offset of the very next. */
struct cursor ranking_outer_caller(const struct blame *blame, struct cursor at);

/* `limit` bounds the functions listed, and the callers listed under each. */
struct ranking ranking_build(const struct blame *blame, const struct weights *weights,
                             size_t limit);
void ranking_free(struct ranking *ranking);

/* For a short list: the largest culprits, in order, with the callers of one that is broken down in
 * its place. Returns how many it stored. */
size_t ranking_suspects(const struct ranking *ranking, const struct culprit **suspects,
                        size_t limit);
