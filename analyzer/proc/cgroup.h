/* What a process's cgroup, of either version, says of memory. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct cgroup {
    int64_t limit_bytes; /* The lowest of its own and its ancestors'; or UNMEASURED. */
    char *events_path;   /* Or NULL. */
    char *stat_path;     /* Of the one that has that limit; or NULL. */
    const struct cgroup_version *version;
};

struct cgroup cgroup_of(pid_t pid);
void cgroup_free(struct cgroup *cgroup);

/* How many of its processes the OOM killer has ever ended; or UNMEASURED. */
int64_t cgroup_oom_kills(const struct cgroup *cgroup);

/* What the cgroup with the limit holds that the kernel cannot simply drop, so not its cache of
 * files; or UNMEASURED. */
int64_t cgroup_resident_bytes(const struct cgroup *cgroup);

/* How much more the process can take before any cgroup above it is full; UNMEASURED if none has a
 * limit. */
int64_t cgroup_room_bytes(pid_t pid);
