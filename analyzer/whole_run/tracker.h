/* Makes a whole run from readings of its processes. However many there are, it keeps a few hundred
 * moments: the fullest and the last of each stretch of time, and the two peaks. */
#pragma once

#include "analyzer/model/whole_run.h"

struct process_reading {
    uint32_t member;
    int64_t own_bytes;       /* Its heap, less what it inherited; UNMEASURED without a recording. */
    int64_t inherited_bytes; /* What it still has of its parent's. */
    int64_t floor_bytes;     /* Its own heap is at least this now. */
    int64_t ceiling_bytes;   /* And has been at most this since the previous reading. */
    int64_t most_bytes;      /* And at most this, ever. */
    int64_t resident_bytes;
    /* When its heap began and ended, if that was since the previous reading; otherwise 0. */
    int64_t began_ns, ended_ns;
    bool is_guessed; /* From the readings before and after. */
    bool is_over;    /* Its heap has ended, by exit or exec, though the process may go on. */
    bool has_ended;  /* Since the previous reading, so only its ceiling counts. */
};

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Programs and files can say anything. Sums of these figures cannot overflow. */
static inline int64_t sane_bytes(int64_t bytes)
{
    return smaller(larger(bytes, 0), INT64_C(1) << 44);
}

/* One process's own heap at one time, from a header or from a snapshot. */
struct heap_point {
    int64_t bytes;
    int64_t time_bytes; /* All that it has allocated and freed. */
};

struct heap_bounds {
    int64_t lowest, highest;
};

/* To go from one height to another by way of a third, so many bytes must move. */
struct heap_bounds heap_between(struct heap_point from, struct heap_point to, int64_t peak_bytes);

struct run_tracker *tracker_new(void);
void tracker_free(struct run_tracker *tracker);

/* Its parent is the latest member with that id, at its first reading. */
uint32_t tracker_add_member(struct run_tracker *tracker, int64_t pid, int64_t parent_pid);
/* Valid until the next is added. Set its name only through tracker_name. */
struct member *tracker_member(struct run_tracker *tracker, uint32_t member);
void tracker_name(struct run_tracker *tracker, uint32_t member, const char *name);

/* The total of the heaps, as tracker_observe would have it. */
int64_t tracker_heap_total(struct run_tracker *tracker, const struct process_reading *readings,
                           size_t count);

/* The resident total has been at least `floor_bytes`, and lately at most `ceiling_bytes`. */
void tracker_bound_resident(struct run_tracker *tracker, int64_t floor_bytes,
                            int64_t ceiling_bytes);

/* Times must not fall. */
void tracker_observe(struct run_tracker *tracker, int64_t time_ns,
                     const struct process_reading *readings, size_t count);

enum run_titles { TITLES_OF_NOW, TITLES_AT_PEAK };

/* The run so far, after at least one observation. What only the caller knows is UNMEASURED. */
struct whole_run *tracker_result(const struct run_tracker *tracker, enum run_titles titles);
