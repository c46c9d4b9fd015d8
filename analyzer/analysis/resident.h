/* Why RSS is not the heap: the widest gap between the two, and what fills it. */
#pragma once

#include "analyzer/model/profile.h"

enum gap_kind {
    GAP_NONE,
    GAP_AT_SNAPSHOT, /* RSS stood above the heap. Only this kind has parts. */
    GAP_UNTOUCHED,   /* The heap's peak is above that of RSS. */
    GAP_UNSEEN,      /* RSS peaked above the heap, between two snapshots. */
};

enum gap_part {
    PART_FILE_BACKED,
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
