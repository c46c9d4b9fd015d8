/* Names for generated code, from the /tmp/perf-PID.map that run times write for perf. */
#pragma once

#include <sys/types.h>

#include "analyzer/model/profile.h"

/* Names the frames that have no unwind tables and no names yet. Anyone can put a file at that
 * path, so it must be `owner`'s or root's, and no older than the process. */
void perf_map_name_frames(struct profile *profile, uid_t owner);
