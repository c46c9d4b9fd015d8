#include "analyzer/launch/folder.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

/* A recording cannot be read while it is being created. */
enum { CREATION_WAIT_MICROSECONDS = 20000, MAX_CREATION_WAITS = 10 };

void folder_visit_recordings(const char *folder, const char *run_id,
                             void (*visit)(const char *path, void *context), void *context)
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

bool recording_has_ended(const struct recording *recording)
{
    const struct rec_header *header = recording->header;
    /* Whoever was attached has been killed, and is not going to finish it. */
    if (header->attached_rss && !process_exists((pid_t)recording->plan->launcher_pid))
        return true;
    /* After exec, the process's next image may yet replace this recording with its own. */
    return rec_has_ended(header) ||
           !(header->exec == REC_EXEC_FOLLOWED ? process_exists(header->pid)
                                               : recording_process_runs(recording));
}

struct sweep {
    struct finisher *finisher;
    bool only_own; /* A recording says where its files go, so another user's must be named. */
    bool takes_first_processes;
};

/* NULL, with no complaint, if another command has just finished it. */
static struct recording *open_patiently(const struct sweep *sweep, const char *path)
{
    struct error error;
    for (int waits = 0; access(path, F_OK) == 0; waits++) {
        struct recording *recording = recording_open(path, &error);
        if (recording || sweep->takes_first_processes)
            return recording;
        if (waits == MAX_CREATION_WAITS) {
            array_push(&sweep->finisher->left_behind, xstrdup(error.message));
            break;
        }
        usleep(CREATION_WAIT_MICROSECONDS);
    }
    return NULL;
}

static void finish_if_ended(const char *path, void *context)
{
    const struct sweep *sweep = context;
    struct stat status;
    if (sweep->only_own && (stat(path, &status) != 0 || status.st_uid != geteuid()))
        return;
    struct recording *recording = open_patiently(sweep, path);
    if (recording && recording_is_first(recording) == sweep->takes_first_processes) {
        if (recording_has_ended(recording))
            finisher_finish(sweep->finisher, recording);
        else
            sweep->finisher->still_running += recording_is_wanted(recording);
    }
    recording_close(recording);
}

void folder_finish_others(struct finisher *finisher, const struct run_plan *plan)
{
    folder_visit_recordings(plan->recording_dir, plan->id, finish_if_ended,
                            &(struct sweep){.finisher = finisher});
}

void folder_finish_first(struct finisher *finisher, const struct run_plan *plan)
{
    folder_visit_recordings(plan->recording_dir, plan->id, finish_if_ended,
                            &(struct sweep){.finisher = finisher, .takes_first_processes = true});
}

void folder_recover(const char *folder)
{
    struct finisher finisher = {0};
    folder_visit_recordings(folder, NULL, finish_if_ended, &(struct sweep){&finisher, true, false});
    folder_visit_recordings(folder, NULL, finish_if_ended, &(struct sweep){&finisher, true, true});
    finisher_tell_leftovers(&finisher);
    for (size_t i = 0; i < finisher.processes.count; i++) {
        const struct finished_process *process = &finisher.processes.items[i];
        notice("recovered the profile of %s (pid %d)", process->program, (int)process->pid);
    }
    if (finisher.still_running > 0)
        notice(
            "a profiled program is still running here; see 'massline top' and 'massline snapshot'");
    finisher_free(&finisher);
}
