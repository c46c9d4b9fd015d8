/* What a process's cgroup, of either version, says of memory. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct cgroup {
    int64_t limit_bytes; /* The lowest of its own and its ancestors'; or UNMEASURED. */
    char *events_path;   /* Or NULL. */
};

struct cgroup cgroup_of(pid_t pid);
void cgroup_free(struct cgroup *cgroup);

/* How many of its processes the OOM killer has ever ended; or UNMEASURED. */
int64_t cgroup_oom_kills(const struct cgroup *cgroup);
