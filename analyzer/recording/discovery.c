#include "analyzer/recording/discovery.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/proc/mappings.h"
#include "analyzer/proc/process.h"

char *discovery_path(const struct run_plan *plan, int64_t pid)
{
    char name[RECORDING_NAME_SIZE];
    return concat(plan->recording_dir, "/", recording_name(name, plan->id, pid, 0), NULL);
}

/* Visits those of one run, unless `run_id` is NULL. */
static void visit_folder(const char *folder, const char *run_id, recording_path_visitor *visit,
                         void *context)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!is_recording_name(entry->d_name, run_id))
            continue;
        char *path = concat(folder, "/", entry->d_name, NULL);
        visit(path, context);
        free(path);
    }
    if (listing)
        closedir(listing);
}

void discovery_visit_run(const struct run_plan *plan, recording_path_visitor *visit, void *context)
{
    visit_folder(plan->recording_dir, plan->id, visit, context);
}

void discovery_visit_beside(const struct recording *recording, recording_path_visitor *visit,
                            void *context)
{
    char *folder =
        xstrndup(recording->path, (size_t)(lbasename(recording->path) - recording->path));
    visit_folder(folder, recording->plan->id, visit, context);
    free(folder);
}

struct folder_search {
    struct stat output_dir;
    bool is_in_private_folder;
    recording_path_visitor *visit;
    void *context;
};

static bool is_own(const char *path)
{
    struct stat link, file;
    return lstat(path, &link) == 0 && link.st_uid == geteuid() && stat(path, &file) == 0 &&
           file.st_uid == geteuid();
}

static void visit_if_own(const char *path, void *context)
{
    const struct folder_search *search = context;
    if (is_own(path))
        search->visit(path, search->context);
}

/* All that lies in the private folder is this user's doing, though `attach` gives some away. */
static void visit_if_meant_for_folder(const char *path, void *context)
{
    const struct folder_search *search = context;
    struct error ignored; /* Nothing then tells which folder it is meant for. */
    struct stat status;
    struct recording *recording =
        search->is_in_private_folder || is_own(path) ? recording_open(path, &ignored) : NULL;
    bool is_meant = recording && stat(recording->plan->output_dir, &status) == 0 &&
                    status.st_dev == search->output_dir.st_dev &&
                    status.st_ino == search->output_dir.st_ino;
    recording_close(recording);
    if (is_meant)
        search->visit(path, search->context);
}

static void search_place(const char *folder, bool is_private, void *context)
{
    struct folder_search *search = context;
    search->is_in_private_folder = is_private;
    visit_folder(folder, NULL, visit_if_meant_for_folder, search);
}

void discovery_visit_for_folder(const char *folder, recording_path_visitor *visit, void *context)
{
    struct folder_search search = {.visit = visit, .context = context};
    if (stat(folder, &search.output_dir) != 0)
        return;
    visit_folder(folder, NULL, visit_if_own, &search);
    recording_place_visit(&search.output_dir, getenv("TMPDIR"), search_place, &search);
}

/* A running process's recording is among the files that it, or its launcher's monitor, maps. */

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
    if (!recording) { /* The process may have temporary folders of its own. */
        char *root = proc_path(pid, "root"), *inside = concat(root, path, NULL);
        recording = recording_open(inside, &ignored);
        free(inside);
        free(root);
    }
    bool fits = recording && recording_process_runs(recording) &&
                (search->launcher ? recording->plan->launcher_pid == search->launcher &&
                                        (!recording->is_foreign || recording_may_be_here(recording))
                                  : recording->pid == pid);
    if (fits && (!search->best || matters_more(recording_importance(recording),
                                               recording_importance(search->best)))) {
        recording_close(search->best);
        search->best = recording;
    } else {
        recording_close(recording);
    }
}

struct process_search {
    struct search *search;
    pid_t pid;
};

static void search_mapping(const struct proc_mapping *mapping, const char *line, void *context)
{
    (void)line;
    const struct process_search *within = context;
    struct search *search = within->search;
    if (!mapping || mapping->name[0] != '/')
        return;
    const char *base = lbasename(mapping->name);
    search->is_command |= strcmp(base, "massline") == 0;
    search->has_massline |= search->is_command || strcmp(base, "libmassline.so") == 0;
    if (mapping->is_shared && mapping->offset == 0 && is_recording_name(base, NULL))
        consider(search, mapping->name, within->pid);
}

static bool search_process(struct search *search, pid_t pid)
{
    return mappings_visit_lines(pid, MAPPINGS_ONLY, search_mapping,
                                &(struct process_search){search, pid});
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

struct recording *discovery_open_process(pid_t pid, struct error *error)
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

struct recording *discovery_try_process(pid_t pid)
{
    struct search search = {0};
    search_process(&search, pid);
    return search.best;
}

recording_list discovery_open_running(void)
{
    recording_list found = {0};
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct recording *recording = pid > 0 ? discovery_try_process(pid) : NULL;
        if (recording)
            array_push(&found, recording);
    }
    if (processes)
        closedir(processes);
    return found;
}
