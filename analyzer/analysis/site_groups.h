/* Sets of sites, followed outwards from the allocation one caller at a time. This expands just the
 * parts of the bottom-up tree that are shown; the whole can have ten million nodes. */
#pragma once

#include "analyzer/analysis/weights.h"

struct site_cursor {
    uint32_t site;
    struct cursor at;
};

/* Cursors that stand in one function. */
struct site_group {
    struct site_cursor *cursors;
    size_t count;
    int64_t value;
    struct site_cursor heaviest; /* That of the site with most value. */
};

struct site_groups {
    struct site_group *items; /* Largest first. The caller frees them. */
    size_t count;
};

struct group_splitter {
    const struct blame *blame;
    const int64_t *values;
    struct site_group all;
    uint32_t *group_of_function; /* Scratch; NO_ID between calls. */
};

/* Starts a cursor at the blamed call site of each included site; without `weightless`, only of
 * those that have a value. */
struct group_splitter group_splitter_start(const struct blame *blame, const struct weights *weights,
                                           bool weightless);
void group_splitter_free(struct group_splitter *splitter);

/* Reorders the group's cursors into one group for each function. Ended cursors are left out. */
struct site_groups group_split(struct group_splitter *splitter, const struct site_group *group);

/* Moves the group's cursors on to their callers, and splits them there. */
struct site_groups group_split_callers(struct group_splitter *splitter,
                                       const struct site_group *group);
