#include "analyzer/launch/other_processes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/formats/files.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/messages.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/whole_run/tracker.h"
#include "include/small_heaps.h"

/* How many of the run's other processes have files, and which of them matters most. */
struct handover {
    uint32_t count;
    int64_t pid;
    struct importance importance;
    struct run_outputs outputs;
};

static_assert(sizeof(struct handover) + sizeof(struct sibling) <= REC_HANDOVER_SIZE,
              "the recording has only so much room");

static bool read_summary(const struct recording *first, struct handover *summary)
{
    off_t offset = (off_t)first->header->handover_offset;
    bool is_there =
        offset && pread(first->file, summary, sizeof *summary, offset) == sizeof *summary;
    summary->outputs.massif[PATH_MAX - 1] = summary->outputs.json[PATH_MAX - 1] = '\0';
    return is_there && summary->count > 0;
}

static void put_path(char place[PATH_MAX], const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !realpath(path, place))
        place[0] = '\0';
}

/* Locked until it is closed; or NULL. */
static struct recording *open_first_recording(const struct run_plan *plan)
{
    struct error ignored; /* The first process has ended. */
    char *path = discovery_path(plan, plan->root_pid);
    struct recording *first = recording_open(path, &ignored);
    free(path);
    off_t offset = first ? (off_t)first->header->handover_offset : 0;
    if (!offset) {
        recording_close(first);
        return NULL;
    }
    fcntl(first->file, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_start = offset});
    return first;
}

static off_t sibling_offset(const struct recording *first)
{
    return (off_t)(first->header->handover_offset + sizeof(struct handover));
}

/* The first process's profile must name the largest of the others, whoever finishes it. */
static bool handover_largest_sibling(const struct recording *first, struct sibling *sibling)
{
    if (!first->header->handover_offset ||
        pread(first->file, sibling, sizeof *sibling, sibling_offset(first)) != sizeof *sibling)
        return false;
    sibling->outputs.massif[PATH_MAX - 1] = sibling->outputs.json[PATH_MAX - 1] = '\0';
    sibling->program[NAME_MAX] = sibling->run_id[sizeof sibling->run_id - 1] = '\0';
    return sibling->pid > 0 && sibling->added_bytes >= 0;
}

static void handover_leave_sibling(const struct sibling *sibling, const struct run_plan *plan)
{
    struct sibling rival;
    struct recording *first = open_first_recording(plan);
    if (first &&
        (!handover_largest_sibling(first, &rival) || sibling->added_bytes > rival.added_bytes))
        (void)!pwrite(first->file, sibling, sizeof *sibling, sibling_offset(first));
    recording_close(first);
}

void handover_leave(const struct finisher *finisher, const struct run_plan *plan)
{
    struct recording *first = finisher->processes.count > 0 ? open_first_recording(plan) : NULL;
    if (!first)
        return;
    struct handover summary = {0};
    bool has_earlier = read_summary(first, &summary);
    const struct finished_process *process = finisher_foremost(finisher);
    summary.count += (uint32_t)finisher->processes.count;
    if (!has_earlier || matters_more(process->importance, summary.importance)) {
        summary.pid = process->pid;
        summary.importance = process->importance;
        put_path(summary.outputs.massif, process->massif_path);
        put_path(summary.outputs.json, process->json_path);
    }
    /* Should this fail, the closing lines are only those of the first process. */
    (void)!pwrite(first->file, &summary, sizeof summary, (off_t)first->header->handover_offset);
    recording_close(first);
}

void handover_collect(struct finisher *finisher, const struct recording *first)
{
    struct handover summary = {0};
    if (finisher->processes.count == 0 || !read_summary(first, &summary))
        return;
    finisher->written_by_others = summary.count;
    if (matters_more(finisher_foremost(finisher)->importance, summary.importance))
        return;
    struct error ignored; /* The program may have removed it. */
    const char *path = summary.outputs.json[0] ? summary.outputs.json : summary.outputs.massif;
    struct profile *profile = path[0] ? profile_load(path, &ignored) : NULL;
    if (!profile)
        return;
    struct finished_process process = finished_process_summarize(profile, &summary.outputs, false);
    process.pid = summary.pid;
    process.importance = summary.importance;
    array_push(&finisher->processes, process);
    finisher->written_by_others--;
    profile_free(profile);
}

static struct sibling sibling_of(const struct recording *recording,
                                 const struct run_outputs *outputs, struct importance importance)
{
    const char *program = recording->command.items[0];
    struct sibling sibling = {.pid = recording->header->pid,
                              .added_bytes = importance.added_bytes,
                              .lost_bytes = UNMEASURED};
    memcpy(sibling.run_id, recording->plan->id, sizeof sibling.run_id);
    snprintf(sibling.program, sizeof sibling.program, "%s", program ? lbasename(program) : "?");
    if (outputs)
        sibling.outputs = *outputs;
    return sibling;
}

void others_note(struct finisher *finisher, const struct recording *recording,
                 const struct run_outputs *outputs, const struct profile *profile)
{
    struct sibling sibling =
        sibling_of(recording, outputs,
                   profile ? profile_importance(profile) : recording_importance(recording));
    if (profile && profile->inspection)
        sibling.lost_bytes = inspection_lost(profile->inspection).bytes;
    array_push(&finisher->siblings, sibling);
    handover_leave_sibling(&sibling, recording->plan);
}

static void note_once(struct finisher *finisher, const struct sibling *sibling)
{
    for (size_t i = 0; i < finisher->siblings.count; i++) {
        const struct sibling *known = &finisher->siblings.items[i];
        if (known->pid == sibling->pid && strcmp(known->run_id, sibling->run_id) == 0 &&
            strcmp(known->outputs.json, sibling->outputs.json) == 0)
            return;
    }
    array_push(&finisher->siblings, *sibling);
}

static void note_unfinished(const char *path, void *context)
{
    struct finisher *finisher = context;
    struct error ignored;
    struct recording *recording = recording_open(path, &ignored);
    if (recording && !recording_is_first(recording) && recording_is_wanted(recording) &&
        !recording->header->is_finished) {
        struct run_outputs outputs;
        bool is_named =
            name_outputs(&(struct finisher){.plan = finisher->plan}, recording, &outputs, &ignored);
        struct sibling sibling =
            sibling_of(recording, is_named ? &outputs : NULL, recording_importance(recording));
        note_once(finisher, &sibling);
    }
    recording_close(recording);
}

/* Beside `own`, its name alone, so that the two can be moved together. NULL unless it is, or will
 * be, a plain file. */
static const char *file_name(struct profile *profile, const char *path, const char *own)
{
    struct stat status;
    if (!path[0] || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return NULL;
    size_t length = (size_t)(lbasename(path) - path);
    bool is_beside = own + length == lbasename(own) && strncmp(path, own, length) == 0;
    return profile_text(profile, is_beside ? path + length : path);
}

static int compare_largest_first(const void *left, const void *right)
{
    const struct other_process *a = left, *b = right;
    if (a->added_bytes != b->added_bytes)
        return a->added_bytes > b->added_bytes ? -1 : 1;
    return (a->pid > b->pid) - (a->pid < b->pid);
}

static void read_small_heaps(const struct recording *first, struct profile *profile)
{
    off_t offset = (off_t)small_heaps_offset(first->header->handover_offset, first->chunks_offset);
    struct small_heaps *table = aligned_alloc(alignof(struct small_heaps), sizeof *table);
    int64_t bytes = UNMEASURED;
    if (table && offset && pread(first->file, table, sizeof *table, offset) == sizeof *table)
        bytes = small_heaps_most_bytes(table);
    if (bytes >= 0 && bytes <= UINT32_MAX) {
        profile->small_processes_bytes = bytes;
        profile->small_processes_low_bytes = sane_bytes(table->certain_bytes);
    }
    free(table);
}

void others_list(struct finisher *finisher, const struct recording *first,
                 const struct run_outputs *outputs, struct profile *profile)
{
    /* In this order, since a process hands its summary over before its recording goes. */
    discovery_visit_beside(first, note_unfinished, finisher);
    struct sibling largest;
    if (handover_largest_sibling(first, &largest))
        note_once(finisher, &largest);
    profile->lists_others = true;
    if (!profile->whole_run)
        read_small_heaps(first, profile);
    for (size_t i = 0; i < finisher->siblings.count; i++) {
        const struct sibling *sibling = &finisher->siblings.items[i];
        if (strcmp(sibling->run_id, first->plan->id) == 0)
            array_push(
                &profile->others,
                (struct other_process){sibling->pid, profile_text(profile, sibling->program),
                                       sibling->added_bytes,
                                       file_name(profile, sibling->outputs.json, outputs->json),
                                       file_name(profile, sibling->outputs.massif, outputs->massif),
                                       sibling->lost_bytes});
    }
    if (profile->others.count > 1)
        qsort(profile->others.items, profile->others.count, sizeof *profile->others.items,
              compare_largest_first);
}
