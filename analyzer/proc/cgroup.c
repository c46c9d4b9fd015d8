#include "analyzer/proc/cgroup.h"

#include <string.h>

#include "analyzer/proc/process.h"

/* Version 1 says "no limit" with a number near 2^63. */
#define HIGHEST_REAL_LIMIT (INT64_C(1) << 52)

struct version {
    const char *mark; /* In /proc/PID/cgroup, before the path. */
    const char *mount, *limit_file, *events_file;
};

/* Where both are mounted, version 1 has the controller. */
static const struct version versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.oom_control"},
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.events"},
};

int64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    char text[KERNEL_TEXT_SIZE];
    return cgroup->events_path && kernel_text_read(cgroup->events_path, text)
               ? kernel_text_number(text, "oom_kill ")
               : UNMEASURED;
}

/* A container may see its own cgroup at the mount, under the host's longer path. */
static void climb(struct cgroup *cgroup, const struct version *version, char *path)
{
    for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
        char text[KERNEL_TEXT_SIZE];
        *end = '\0';
        char *file = concat(version->mount, path, "/", version->limit_file, NULL);
        bool exists = kernel_text_read(file, text);
        int64_t limit = exists ? strtoll(text, NULL, 10) : 0;
        free(file);
        if (limit > 0 && limit < HIGHEST_REAL_LIMIT &&
            (cgroup->limit_bytes == UNMEASURED || limit < cgroup->limit_bytes))
            cgroup->limit_bytes = limit;
        if (exists && !cgroup->events_path)
            cgroup->events_path = concat(version->mount, path, "/", version->events_file, NULL);
    }
}

struct cgroup cgroup_of(pid_t pid)
{
    struct cgroup cgroup = {.limit_bytes = UNMEASURED};
    char text[KERNEL_TEXT_SIZE];
    char *file = xasprintf("/proc/%d/cgroup", (int)pid);
    bool is_read = kernel_text_read(file, text);
    free(file);
    for (size_t i = 0; is_read && i < sizeof versions / sizeof *versions; i++) {
        char *path = strstr(text, versions[i].mark);
        if (!path)
            continue;
        path += strlen(versions[i].mark);
        path[strcspn(path, "\n")] = '\0';
        climb(&cgroup, &versions[i], path);
        break;
    }
    return cgroup;
}

void cgroup_free(struct cgroup *cgroup)
{
    free(cgroup->events_path);
}
