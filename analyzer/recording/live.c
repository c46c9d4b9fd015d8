/* Finds the recording of a running process among the files that it, or its launcher, maps. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/live.h"
#include "analyzer/recording/read.h"
#include "common/epochs.h"

enum { START_WAIT_MICROSECONDS = 20000, MAX_START_WAITS = 50 };

struct search {
    struct recording *best;
    pid_t launcher;    /* Any process of this launcher's will do; or 0. */
    bool has_massline; /* The library, or the command. */
    bool is_command;
};

/* A launcher stands for the process of its run that matters most. */
static void consider(struct search *search, const char *path, pid_t pid)
{
    struct error ignored;
    struct recording *recording = recording_open(path, &ignored);
    bool fits = recording && recording_process_runs(recording) &&
                (search->launcher ? recording->plan->launcher_pid == search->launcher
                                  : recording->header->pid == pid);
    if (fits && (!search->best || matters_more(recording_importance(recording),
                                               recording_importance(search->best)))) {
        recording_close(search->best);
        search->best = recording;
    } else {
        recording_close(recording);
    }
}

static bool search_process(struct search *search, pid_t pid)
{
    char *name = proc_path(pid, "maps"), *line = NULL;
    size_t size = 0;
    FILE *maps = fopen(name, "re");
    free(name);
    while (maps && getline(&line, &size, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (!path)
            continue;
        const char *base = lbasename(path);
        search->is_command |= strcmp(base, "massline") == 0;
        search->has_massline |= search->is_command || strcmp(base, "libmassline.so") == 0;
        if (strstr(line, "s 00000000 ") && is_recording_name(base, NULL))
            consider(search, path, pid);
    }
    free(line);
    return maps && fclose(maps) == 0;
}

/* The launcher maps no recording itself, but its monitor, in the same group, maps them all. */
static struct recording *largest_of_launcher(pid_t launcher)
{
    struct search search = {.launcher = launcher};
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && getpgid(pid) == getpgid(launcher))
            search_process(&search, pid);
    }
    if (processes)
        closedir(processes);
    return search.best;
}

static char *command_line(const struct recording *recording)
{
    char *line = xstrdup("");
    for (char *const *word = recording->command.items; *word; word++) {
        char *quoted = text_shell_word(*word);
        line = reconcat(line, line, line[0] ? " " : "", quoted, NULL);
        free(quoted);
    }
    text_make_printable(line);
    return line;
}

static struct recording *find_by_pid(pid_t pid, struct error *error)
{
    struct search search = {0};
    for (int waits = 0; !search.best && waits < MAX_START_WAITS; waits++) {
        if (!search_process(&search, pid)) {
            error_set(error, "cannot look into process %d: %s", (int)pid,
                      errno == ENOENT ? "there is no such process" : strerror(errno));
            return NULL;
        }
        if (!search.has_massline)
            break;
        if (!search.best && search.is_command)
            search.best = largest_of_launcher(pid);
        if (!search.best)
            usleep(START_WAIT_MICROSECONDS); /* It may only just have been started. */
    }
    if (search.best)
        return search.best;
    error_set(error,
              search.has_massline ? "process %d has no recording"
                                  : "process %d is not being profiled",
              (int)pid);
    error->hint = search.has_massline
                      ? "a child gets one once it holds 1 MiB, or with --trace-children=yes"
                      : "use 'massline attach PID', or start it with 'massline run PROGRAM'";
    return NULL;
}

static struct recording *find_the_only_one(struct error *error)
{
    ARRAY(struct recording *) found = {0};
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        struct search search = {0};
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && search_process(&search, pid) && search.best)
            array_push(&found, search.best);
    }
    if (processes)
        closedir(processes);
    struct recording *only = found.count == 1 ? found.items[0] : NULL;
    for (size_t i = 0; !only && i < found.count; i++) {
        char *line = command_line(found.items[i]);
        fprintf(stderr, "%8d  %s\n", (int)found.items[i]->header->pid, line);
        free(line);
        recording_close(found.items[i]);
    }
    error_set(error, found.count ? "several processes are being profiled"
                                 : "no process is being profiled");
    error->hint =
        found.count ? "name one of them by its PID" : "start one with 'massline run PROGRAM'";
    array_free(&found);
    return only;
}

bool live_parse_pid(const char *text, pid_t *pid, struct error *error)
{
    char *end;
    long number = strtol(text, &end, 10);
    *pid = (pid_t)number;
    return (!*end && number > 0 && number == *pid) ||
           error_set(error, "'%s' is not a process id", text);
}

struct live_target *live_target_open(pid_t pid, struct error *error)
{
    struct recording *recording = pid ? find_by_pid(pid, error) : find_the_only_one(error);
    if (!recording)
        return NULL;
    struct live_target target = {recording->header->pid, command_line(recording), recording};
    return xmemdup(&target, sizeof target, sizeof target);
}

void live_target_close(struct live_target *target)
{
    if (!target)
        return;
    recording_close(target->recording);
    free(target->command);
    free(target);
}

void live_target_read_gauges(struct live_target *target)
{
    char *path = proc_path(target->pid, "status");
    if (recording_process_runs(target->recording))
        gauges_read(target->recording->header, path);
    free(path);
}

struct profile *live_target_read(struct live_target *target, struct symbolizer *symbolizer,
                                 struct error *error)
{
    live_target_read_gauges(target);
    return recording_read(target->recording, READ_AS_IT_IS, symbolizer, error);
}
