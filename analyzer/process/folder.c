#include "analyzer/process/folder.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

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
    /* After exec, the process's next image may yet replace this recording with its own. */
    return header->ending != REC_RUNNING ||
           !(header->exec == REC_EXEC_FOLLOWED ? process_exists(header->pid)
                                               : recording_process_runs(recording));
}

static void finish_if_ended(const char *path, void *context)
{
    struct finisher *finisher = context;
    struct error ignored; /* It is being created, or another command has just finished it. */
    struct recording *recording = recording_open(path, &ignored);
    if (recording && recording_has_ended(recording))
        finisher_finish(finisher, recording);
    else if (recording)
        finisher->still_running += recording_is_wanted(recording);
    recording_close(recording);
}

void folder_finish(struct finisher *finisher, const char *folder, const char *run_id)
{
    folder_visit_recordings(folder, run_id, finish_if_ended, finisher);
}

/* A recording says where its files go, so another user's is finished only when asked for by name.
 */
static void finish_if_own(const char *path, void *context)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_uid == geteuid())
        finish_if_ended(path, context);
}

void folder_recover(const char *folder)
{
    struct finisher finisher = {0};
    folder_visit_recordings(folder, NULL, finish_if_own, &finisher);
    for (size_t i = 0; i < finisher.processes.count; i++) {
        const struct finished_process *process = &finisher.processes.items[i];
        notice("recovered the profile of %s (pid %d)", process->program, (int)process->pid);
    }
    if (finisher.still_running > 0)
        notice(
            "a profiled program is still running here; see 'massline top' and 'massline snapshot'");
    finisher_free(&finisher);
}
