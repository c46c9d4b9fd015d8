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
    struct ranking_entry *items; /* Largest first, but for a run-time library's reserves. */
    size_t count;
    size_t hidden_count; /* Those past the limit. */
    int64_t hidden_value;
};

/* A step on the heaviest path outwards. */
struct chain_link {
    uint32_t call_site;
    int64_t value;          /* How much of the entry's value came this way. */
    int64_t function_value; /* The same, through any line of this function. */
};

/* How much of a value lies in the heap, and how much in each kind of mapping. */
struct value_by_kind {
    int64_t of[SITE_FILE_MAPPING + 1];
};

struct ranking_line {
    uint32_t call_site;
    uint32_t largest_site;
    struct figures figures;
    struct value_by_kind kinds;
};

struct ranking_lines {
    struct ranking_line *items;
    size_t count;
};

struct ranking_entry {
    uint32_t call_site;     /* It has no line if the value comes from several. */
    uint32_t via;           /* The folded function that its largest line called, or NO_ID. */
    uint32_t region;        /* The function id of the region around most of it, or NO_ID. */
    struct figures figures; /* Of all its sites; `value` is the metric. */
    struct value_by_kind kinds;
    struct ranking_lines lines;           /* Those that have a value, largest first. */
    struct ranking callers;               /* Empty unless it is broken down. */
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

/* For a short list: the largest entries, in order, with the callers of one that is broken down in
 * its place. Returns how many it stored. */
size_t ranking_top_entries(const struct ranking *ranking, const struct ranking_entry **top,
                           size_t limit);

/* Requests that the allocator refused. Both take a profile that has some. */

/* The last request to fail is the one that a program dies of, unless its death made that one. */
const struct failure *failure_most_telling(const struct profile *profile);

/* Who asked, and how it was reached. It has no figures. */
struct ranking_entry failure_entry(const struct blame *blame, const struct failure *failure);
