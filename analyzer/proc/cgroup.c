#include "analyzer/proc/cgroup.h"

#include <string.h>

#include "analyzer/proc/process.h"

/* Version 1 says "no limit" with a number near 2^63. */
#define HIGHEST_REAL_LIMIT (INT64_C(1) << 52)

struct cgroup_version {
    const char *mark; /* In /proc/PID/cgroup, before the path. */
    const char *mount, *limit_file, *events_file;
    const char *resident_keys[7]; /* In memory.stat. They end with NULL. */
};

/* Where both are mounted, version 1 has the controller. */
static const struct cgroup_version versions[] = {
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.oom_control",
     {"total_rss ", "total_shmem "}},
    {"0::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.events",
     {"anon ", "shmem ", "kernel_stack ", "pagetables ", "sock ", "slab_unreclaimable "}},
};

int64_t cgroup_oom_kills(const struct cgroup *cgroup)
{
    char text[KERNEL_TEXT_SIZE];
    return cgroup->events_path && kernel_text_read(cgroup->events_path, text)
               ? kernel_text_number(text, "oom_kill ")
               : UNMEASURED;
}

static int64_t read_resident_bytes(const struct cgroup_version *version, const char *stat_path)
{
    char text[KERNEL_TEXT_SIZE];
    if (!kernel_text_read(stat_path, text))
        return UNMEASURED;
    int64_t sum = 0;
    for (const char *const *key = version->resident_keys; *key; key++) {
        int64_t bytes = kernel_text_number(text, *key);
        sum += bytes > 0 && bytes < HIGHEST_REAL_LIMIT ? bytes : 0;
    }
    return sum;
}

int64_t cgroup_resident_bytes(const struct cgroup *cgroup)
{
    return cgroup->stat_path ? read_resident_bytes(cgroup->version, cgroup->stat_path) : UNMEASURED;
}

/* One cgroup on the way from a process's own to the root. */
struct level {
    const struct cgroup_version *version;
    char *folder;
    int64_t limit_bytes; /* Or UNMEASURED. */
};

typedef void level_visitor(const struct level *level, void *context);

/* A container may see its own cgroup at the mount, under the host's longer path. */
static void climb(const struct cgroup_version *version, const char *root, char *path,
                  level_visitor *visit, void *context)
{
    for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
        char text[KERNEL_TEXT_SIZE];
        *end = '\0';
        struct level level = {version, concat(root, version->mount, path, "/", NULL), UNMEASURED};
        char *file = concat(level.folder, version->limit_file, NULL);
        if (kernel_text_read(file, text)) {
            int64_t limit = strtoll(text, NULL, 10);
            level.limit_bytes = limit > 0 && limit < HIGHEST_REAL_LIMIT ? limit : UNMEASURED;
            visit(&level, context);
        }
        free(file);
        free(level.folder);
    }
}

static void visit_levels(pid_t pid, level_visitor *visit, void *context)
{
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
        /* A process in another container lies outside this one's mount, and has its own. */
        bool is_outside = strncmp(path, "/..", 3) == 0;
        char *root = is_outside ? proc_path(pid, "root") : xstrdup("");
        climb(&versions[i], root, is_outside ? strchr(path, '\0') : path, visit, context);
        free(root);
        break;
    }
}

static void note_level(const struct level *level, void *context)
{
    struct cgroup *cgroup = context;
    cgroup->version = level->version;
    if (!cgroup->events_path)
        cgroup->events_path = concat(level->folder, level->version->events_file, NULL);
    /* Of two equal limits the outer is met first, since it counts more processes. */
    if (level->limit_bytes == UNMEASURED ||
        (cgroup->limit_bytes != UNMEASURED && level->limit_bytes > cgroup->limit_bytes))
        return;
    cgroup->limit_bytes = level->limit_bytes;
    free(cgroup->stat_path);
    cgroup->stat_path = concat(level->folder, "memory.stat", NULL);
}

struct cgroup cgroup_of(pid_t pid)
{
    struct cgroup cgroup = {.limit_bytes = UNMEASURED};
    visit_levels(pid, note_level, &cgroup);
    return cgroup;
}

void cgroup_free(struct cgroup *cgroup)
{
    free(cgroup->events_path);
    free(cgroup->stat_path);
}

static void note_room(const struct level *level, void *context)
{
    int64_t *least = context;
    if (level->limit_bytes == UNMEASURED)
        return;
    char *stat_path = concat(level->folder, "memory.stat", NULL);
    int64_t resident = read_resident_bytes(level->version, stat_path);
    int64_t room = level->limit_bytes - (resident == UNMEASURED ? 0 : resident);
    room = room > 0 ? room : 0;
    *least = *least == UNMEASURED || room < *least ? room : *least;
    free(stat_path);
}

int64_t cgroup_room_bytes(pid_t pid)
{
    int64_t least = UNMEASURED;
    visit_levels(pid, note_room, &least);
    return least;
}
