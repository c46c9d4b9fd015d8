/* A whole run from the snapshots of its processes' profiles, for when no launcher watched them all.
 * Like the sampler, this only supplies readings, and the tracker builds the run. */
#pragma once

#include "analyzer/model/whole_run.h"

struct run_merge *run_merge_new(void);
void run_merge_free(struct run_merge *merge);

/* Processes are numbered from 0 as they come. Of two profiles of one, the longer is taken: false if
 * that is not this. Keeps nothing of the profile. */
bool run_merge_add(struct run_merge *merge, uint32_t process, const struct profile *profile);

/* Call it once, after adding at least one profile. */
struct whole_run *run_merge_result(struct run_merge *merge);
