/* Why RSS is not the heap: the widest gap between the two, and what fills it. */
#pragma once

#include "analyzer/analysis/weights.h"

enum gap_kind {
    GAP_NONE,
    GAP_AT_SNAPSHOT, /* RSS stood above the heap. Only this kind has parts. */
    GAP_UNTOUCHED,   /* The heap's peak is above that of RSS. */
    GAP_UNSEEN,      /* RSS peaked above the heap, between two snapshots. */
};

enum gap_part {
    PART_FILE_BACKED,
    PART_SHARED,
    PART_JEMALLOC_ROUNDING,
    PART_JEMALLOC_FRAGMENTS,
    PART_JEMALLOC_UNRETURNED,
    PART_OUTSIDE_JEMALLOC,
    PART_HEADERS,
    PART_MAIN_ARENA, /* Where only that was measured. */
    PART_ARENAS,
    PART_OTHER_ANONYMOUS,
    GAP_PARTS
};

struct resident_gap {
    enum gap_kind kind;
    int64_t bytes;
    const struct snapshot *snapshot;
    int64_t parts[GAP_PARTS]; /* They add up to `bytes`. */
};

struct resident_gap resident_gap_find(const struct profile *profile);

/* True if an inspection found that live blocks pin a share of RSS worth telling of. */
bool resident_is_pinned(const struct profile *profile);

/* True if the heap's own figures would mislead: most of what was resident is not the heap, or most
 * of the heap was not resident. */
bool resident_is_the_story(const struct profile *profile);

/* True if enough was asked for and never used to be worth telling of. */
bool untouched_is_large(const struct profile *profile);

/* The resident bytes of the program's private mappings, in which an allocator that has no names may
 * keep its blocks. The collected heaps of known run times are left out. */
struct weights weights_of_private_mappings(const struct blame *blame);
