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
    int64_t resident_bytes;
    bool is_guessed; /* From the readings before and after. */
    bool has_ended;  /* Since the previous reading, so only its ceiling counts. */
};

struct run_tracker *tracker_new(void);
void tracker_free(struct run_tracker *tracker);

/* Its parent is the latest member with that id, at its first reading. */
uint32_t tracker_add_member(struct run_tracker *tracker, int64_t pid, int64_t parent_pid);
/* Valid until the next is added. Set its name only through tracker_name. */
struct member *tracker_member(struct run_tracker *tracker, uint32_t member);
void tracker_name(struct run_tracker *tracker, uint32_t member, const char *name);

/* Times must not fall. */
void tracker_observe(struct run_tracker *tracker, int64_t time_ns,
                     const struct process_reading *readings, size_t count);

/* The run so far, after at least one observation. What only the caller knows is UNMEASURED. */
struct whole_run *tracker_result(const struct run_tracker *tracker);
