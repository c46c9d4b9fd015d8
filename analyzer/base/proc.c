#include "analyzer/base/proc.h"

#include <dirent.h>
#include <errno.h>
#include <libiberty/libiberty.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It has then no executable any more. */
static bool has_left(pid_t pid, long thread)
{
    char *path = xasprintf("/proc/%d/task/%ld/exe", (int)pid, thread);
    bool is_gone = access(path, F_OK) != 0 && errno == ENOENT;
    free(path);
    return is_gone;
}

/* The oldest is the least likely to leave next. */
static void consider(pid_t thread, void *context)
{
    pid_t *found = context;
    if (!*found && !has_left(thread, thread))
        *found = thread;
}

pid_t proc_living_thread(pid_t pid)
{
    pid_t found = 0;
    if (has_left(pid, pid))
        proc_visit_threads(pid, consider, &found);
    return found ? found : pid;
}

char *proc_path(pid_t pid, const char *name)
{
    return xasprintf("/proc/%d/task/%d/%s", (int)pid, (int)proc_living_thread(pid), name);
}

char *proc_text(pid_t thread, const char *name)
{
    char *path = xasprintf("/proc/%d/task/%d/%s", (int)thread, (int)thread, name), *text = NULL;
    size_t size = 0;
    FILE *file = fopen(path, "re");
    bool is_read = file && getdelim(&text, &size, '\0', file) > 0;
    if (file)
        fclose(file);
    free(path);
    if (is_read)
        return text;
    free(text);
    return xstrdup("");
}

double proc_field(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        const char *colon = at + strlen(key) + strspn(at + strlen(key), " ");
        if ((at == text || at[-1] == '\n') && *colon == ':')
            return strtod(colon + 1, NULL);
    }
    return -1;
}

long proc_status_number(pid_t thread, const char *key)
{
    char *text = proc_text(thread, "status");
    long number = (long)proc_field(text, key);
    free(text);
    return number;
}

char proc_state(pid_t thread)
{
    char *text = proc_text(thread, "stat");
    const char *name_end = strrchr(text, ')');
    char state = 'X';
    if (name_end && name_end[1])
        state = name_end[2];
    free(text);
    return state;
}

void proc_visit_threads(pid_t pid, thread_visitor *visit, void *context)
{
    char *path = xasprintf("/proc/%d/task", (int)pid);
    DIR *threads = opendir(path);
    free(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            visit((pid_t)strtol(entry->d_name, NULL, 10), context);
    if (threads)
        closedir(threads);
}
