/* The resident memory of a run's processes: their PSS at each reading, and bounds on the total
 * between readings. A page becomes resident by a fault, and the kernel adds a child's faults to
 * its parent's when it is reaped. So the bounds also hold for a child that no reading saw. */
#pragma once

#include "analyzer/whole_run/members.h"

struct resident_meter *resident_meter_new(const struct run_plan *plan);
void resident_meter_free(struct resident_meter *meter);

/* The first half of a reading. It refreshes each process's state. */
void resident_count_faults(struct resident_meter *meter, struct run_members *members);

struct resident_total {
    int64_t bytes;
    int64_t own_bytes;     /* What massline added, which is left out. */
    int64_t floor_bytes;   /* The total has been at least this. */
    int64_t ceiling_bytes; /* Since the previous reading, it has been at most this. */
    int64_t growth_bytes;  /* The most that was added in that time. */
};

/* The second half. It sets each process's resident bytes and title, and may enrol more. */
struct resident_total resident_read(struct resident_meter *meter, struct run_members *members);

/* Must come before members_remove. */
void resident_note_departure(struct resident_meter *meter, struct enrolled *process);
