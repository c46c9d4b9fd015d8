/* Reads all the processes of a running run at once, again and again: their heaps from the headers
 * of their recordings, and their resident memory from the kernel. The launcher keeps one, and so
 * does `top`. */
#pragma once

#include "analyzer/model/whole_run.h"
#include "common/run_plan.h"

/* Borrows the plan. Times count from the launch if the plan knows it, else from now. */
struct run_sampler *run_sampler_new(const struct run_plan *plan);
void run_sampler_free(struct run_sampler *sampler);

/* Takes a reading if one is due. Returns the nanoseconds until the next is. */
uint64_t run_sampler_tick(struct run_sampler *sampler);

/* For a recording that may be removed before the next reading. */
void run_sampler_meet(struct run_sampler *sampler, const char *path);

/* Takes a reading now, of resident memory too. */
void run_sampler_read(struct run_sampler *sampler);

/* Takes the last reading. `first_was_killed` is true if SIGKILL ended the first process. */
void run_sampler_close(struct run_sampler *sampler, bool first_was_killed);

/* The run so far, after at least one reading. */
struct whole_run *run_sampler_result(const struct run_sampler *sampler);

/* The cgroup's, or UNMEASURED. */
int64_t run_sampler_limit_bytes(const struct run_sampler *sampler);

/* Gives a process's profile the limit, and says if the OOM killer ended it. The first process's
 * also gets the whole run, if that had several. */
void run_sampler_annotate(const struct run_sampler *sampler, struct profile *profile);
