#include "analyzer/launch/folder.h"

#include <unistd.h>

#include "analyzer/recording/discovery.h"

/* A recording cannot be read while it is being created. */
enum { CREATION_WAIT_MICROSECONDS = 20000, MAX_CREATION_WAITS = 10 };

struct sweep {
    struct finisher *finisher;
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
    discovery_visit_run(plan, finish_if_ended, &(struct sweep){.finisher = finisher});
}

void folder_finish_first(struct finisher *finisher, const struct run_plan *plan)
{
    discovery_visit_run(plan, finish_if_ended,
                        &(struct sweep){.finisher = finisher, .takes_first_processes = true});
}

void folder_recover(const char *folder)
{
    struct finisher finisher = {0};
    discovery_visit_for_folder(folder, finish_if_ended, &(struct sweep){&finisher, false});
    discovery_visit_for_folder(folder, finish_if_ended, &(struct sweep){&finisher, true});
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
