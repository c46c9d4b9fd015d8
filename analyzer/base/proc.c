#include "analyzer/base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <libiberty/libiberty.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* It has then no executable any more. */
static bool has_left(pid_t pid, long thread)
{
    char *path = xasprintf("/proc/%d/task/%ld/exe", (int)pid, thread);
    bool is_gone = access(path, F_OK) != 0 && errno == ENOENT;
    free(path);
    return is_gone;
}

/* The oldest, which is the least likely to leave next; else the main thread. */
static long living_thread(pid_t pid)
{
    char *path = xasprintf("/proc/%d/task", (int)pid);
    DIR *threads = opendir(path);
    free(path);
    long found = pid;
    for (const struct dirent *entry; threads && found == pid && (entry = readdir(threads));) {
        long thread = strtol(entry->d_name, NULL, 10);
        if (thread > 0 && !has_left(pid, thread))
            found = thread;
    }
    if (threads)
        closedir(threads);
    return found;
}

char *proc_path(pid_t pid, const char *name)
{
    long thread = has_left(pid, pid) ? living_thread(pid) : pid;
    return xasprintf("/proc/%d/task/%ld/%s", (int)pid, thread, name);
}
