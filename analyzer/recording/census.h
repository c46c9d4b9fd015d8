/* Reads all the processes of a running run at once, again and again: their heaps from the headers
 * of their recordings, and their resident memory from the kernel. The launcher keeps one, and so
 * does `top`. */
#pragma once

#include "analyzer/model/whole_run.h"
#include "common/run_plan.h"

/* Borrows the plan. Times count from the launch if the plan knows it, else from now. */
struct census *census_new(const struct run_plan *plan);
void census_free(struct census *census);

/* Takes a reading if one is due. Returns the nanoseconds until the next is. */
uint64_t census_tick(struct census *census);

/* Takes a reading now, of resident memory too. */
void census_read(struct census *census);

/* Takes the last reading. `first_was_killed` is true if SIGKILL ended the first process. */
void census_close(struct census *census, bool first_was_killed);

/* The run so far, after at least one reading. */
struct whole_run *census_result(const struct census *census);

/* The cgroup's, or UNMEASURED. */
int64_t census_limit_bytes(const struct census *census);

/* Gives a process's profile the limit, and says if the OOM killer ended it. The first process's
 * also gets the whole run, if that had several. */
void census_annotate(const struct census *census, struct profile *profile);
