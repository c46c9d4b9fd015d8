#include "analyzer/serve/targets.h"

#include <dirent.h>

#include "analyzer/proc/process.h"
#include "analyzer/recording/observe.h"
#include "analyzer/recording/read.h"
#include "common/system_call.h"

enum { IDLE_PER_SEARCH = 50, DEEPEST_FAMILY = 64 };

static bool still_runs(struct named_process process)
{
    struct process_state state;
    return process_read_state(process.pid, &state) && state.start_ticks == process.start_ticks &&
           process_exists(process.pid);
}

bool targets_name(struct targets *targets, pid_t pid, struct error *error)
{
    struct recording *recording = discovery_open_process(pid, error);
    struct process_state state = {0};
    process_read_state(pid, &state);
    targets->are_named = true;
    array_push(&targets->roots, (struct named_process){pid, state.start_ticks});
    recording_close(recording);
    return recording != NULL;
}

void targets_prune(struct targets *targets)
{
    for (size_t i = targets->roots.count; i-- > 0;)
        if (!still_runs(targets->roots.items[i]))
            targets->roots.items[i] = targets->roots.items[--targets->roots.count];
    size_t kept = 0;
    for (size_t i = 0; i < targets->recordings.count; i++) {
        struct recording *recording = targets->recordings.items[i];
        if (recording->header->exec != REC_NO_EXEC || recording_has_ended(recording))
            recording_close(recording);
        else
            targets->recordings.items[kept++] = recording;
    }
    targets->recordings.count = kept;
    /* What comes next may be a new build, so the names of the old would only pile up. */
    if (kept == 0) {
        symbolizer_free(targets->symbolizer);
        targets->symbolizer = NULL;
    }
}

/* `family` holds the ids of the named processes, and of those that are being served. */
static bool is_in_family(const struct id_map *family, pid_t pid)
{
    struct process_state state;
    for (int depth = 0; depth < DEEPEST_FAMILY; depth++, pid = state.parent_pid) {
        if (id_map_get(family, (uint64_t)pid) != NO_ID)
            return true;
        if (pid <= 1 || !process_read_state(pid, &state))
            break;
    }
    return false;
}

static int compare_ids(const void *left, const void *right)
{
    pid_t a = (*(struct recording *const *)left)->pid, b = (*(struct recording *const *)right)->pid;
    return (a > b) - (a < b);
}

static void search(struct targets *targets)
{
    enum { IS_SERVED, IS_NAMED };
    struct id_map family = {0};
    for (size_t i = 0; i < targets->recordings.count; i++)
        id_map_intern(&family, (uint64_t)targets->recordings.items[i]->pid, IS_SERVED);
    for (size_t i = 0; i < targets->roots.count; i++)
        id_map_intern(&family, (uint64_t)targets->roots.items[i].pid, IS_NAMED);
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || id_map_get(&family, (uint64_t)pid) == IS_SERVED ||
            (targets->are_named && !is_in_family(&family, pid)))
            continue;
        struct recording *recording = discovery_try_process(pid);
        if (recording && !recording_has_ended(recording))
            array_push(&targets->recordings, recording);
        else
            recording_close(recording);
    }
    if (processes)
        closedir(processes);
    id_map_free(&family);
    if (targets->recordings.count > 0)
        qsort(targets->recordings.items, targets->recordings.count, sizeof(struct recording *),
              compare_ids);
}

void targets_refresh(struct targets *targets)
{
    size_t count = targets->recordings.count;
    targets_prune(targets);
    /* One that has gone may have called exec, or been replaced by another worker. */
    if (monotonic_ns() < targets->next_search_ns && targets->recordings.count == count)
        return;
    uint64_t start_ns = processor_time_ns();
    search(targets);
    targets->next_search_ns = monotonic_ns() + (processor_time_ns() - start_ns) * IDLE_PER_SEARCH;
}

/* Code outside any file has no name but its address, which would undo the randomization. */
static void hide_addresses(struct profile *profile)
{
    for (size_t i = 0; i < profile->frames.count; i++) {
        struct frame *frame = &profile->frames.items[i];
        if (frame->kind != FRAME_CODE || frame->module != NO_ID || frame->location_count > 0)
            continue;
        *frame = (struct frame){.module = NO_ID,
                                .first_location = (uint32_t)profile->locations.count,
                                .location_count = 1};
        array_push(&profile->locations,
                   (struct location){.function = profile_text(profile, "(generated code)")});
    }
    for (size_t i = 0; i < profile->pools.count; i++)
        profile->pools.items[i].address = 0;
}

struct profile *targets_read(struct targets *targets, struct recording *recording,
                             struct error *error)
{
    if (!targets->symbolizer)
        targets->symbolizer = symbolizer_new(&targets->names);
    recording_observe(recording, RESIDENCY_WATCHING);
    struct profile *profile = recording_read(recording, READ_AS_IT_IS, targets->symbolizer, error);
    if (profile)
        hide_addresses(profile);
    return profile;
}

void targets_free(struct targets *targets)
{
    for (size_t i = 0; i < targets->recordings.count; i++)
        recording_close(targets->recordings.items[i]);
    array_free(&targets->recordings);
    array_free(&targets->roots);
    symbolizer_free(targets->symbolizer);
}
