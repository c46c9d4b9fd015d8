/* The whole run: what all its processes held, on one clock. Its first process's profile carries one
 * if the launcher saw several; otherwise it is put together from profiles. */
#pragma once

#include "analyzer/base/text_set.h"
#include "analyzer/model/profile.h"

struct member {
    int64_t pid, parent_pid;
    const char *name;       /* The title that it set, else its program's name. */
    int64_t peak_bytes;     /* Without what it inherited. UNMEASURED if it was never read. */
    int64_t peak_rss_bytes; /* Or UNMEASURED. */
    bool oom_killed;
};

enum holding_kind { HELD_HEAP, HELD_RESIDENT, HOLDING_KINDS };

/* An inherited block belongs to the parent for as long as that may have it, then to one child. */
struct holding {
    uint32_t member;
    int64_t bytes[HOLDING_KINDS];
};

/* Every process that was alive has a holding. */
struct moment {
    int64_t time_ns;
    size_t first_holding, holding_count;
    int64_t bytes[HOLDING_KINDS]; /* The sums. */
};

struct whole_run {
    int64_t started_at_us; /* Of the Unix epoch; or UNMEASURED. */
    int64_t process_count; /* All that were seen. Only those of the moments kept are members. */
    /* The highest total of the heaps lies between these. */
    int64_t heap_floor_bytes, heap_ceiling_bytes;
    /* And that of resident memory between these. UNMEASURED in a file from before they were. */
    int64_t resident_floor_bytes, resident_ceiling_bytes;
    /* The longest gaps between the launcher's readings. Without a launcher they are UNMEASURED, and
     * resident memory is RSS, not PSS. */
    int64_t heap_gap_ns, resident_gap_ns;
    int64_t own_bytes; /* What massline added to the highest resident total; or UNMEASURED. */
    /* The time of the highest heap if that lay between two readings, else UNMEASURED. It is then
     * one process's own peak, with the lower reading for all else. */
    int64_t unread_peak_ns;
    bool complete;
    bool sampled; /* The heaps are estimates, and so are those bounds. */
    ARRAY(struct member) members;
    ARRAY(struct moment) moments; /* In time order; at least one. */
    ARRAY(struct holding) holdings;
    struct text_set texts; /* Holds the names, unless a profile does. */
};

void whole_run_free(struct whole_run *run);

/* Works out each moment's first holding and sums. False if the parts do not fit together. */
bool whole_run_settle(struct whole_run *run);

/* Compares the bytes of this kind; those of the other kind break a tie. */
static inline bool holds_more(const int64_t *a, const int64_t *b, enum holding_kind kind)
{
    return a[kind] != b[kind] ? a[kind] > b[kind] : a[!kind] > b[!kind];
}

/* The first moment that holds most. */
const struct moment *whole_run_peak(const struct whole_run *run, enum holding_kind kind);

static inline bool whole_run_was_watched(const struct whole_run *run)
{
    return run->heap_gap_ns != UNMEASURED;
}

/* The process whose RSS alone was clearly above the highest total that was read; or NULL. */
const struct member *whole_run_unseen_spike(const struct whole_run *run);

/* The highest total; for resident memory, that process's RSS if there is one. */
int64_t whole_run_peak_bytes(const struct whole_run *run, enum holding_kind kind);
