#include "analyzer/launch/others.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/launch/handover.h"
#include "analyzer/launch/output_names.h"
#include "analyzer/recording/discovery.h"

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

void others_list(struct finisher *finisher, const struct recording *first,
                 const struct run_outputs *outputs, struct profile *profile)
{
    /* In this order, since a process leaves word before its recording goes. */
    discovery_visit_beside(first, note_unfinished, finisher);
    struct sibling largest;
    if (handover_largest_sibling(first, &largest))
        note_once(finisher, &largest);
    profile->lists_others = true;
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
