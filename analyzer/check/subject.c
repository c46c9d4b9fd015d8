#include "analyzer/check/subject.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/render/notices.h"
#include "common/keep_policy.h"

static bool is_fit(struct checked *checked, struct error *error)
{
    const struct profile *profile = checked->subject->profile;
    if (!profile->complete)
        return error_set(error, "%s is incomplete, so it cannot be checked", checked->path);
    if (!profile->settings.heap)
        return error_set(error, "%s was made with --heap=no, so it cannot be checked",
                         checked->path);
    if (profile_tells_ending(profile) && !ended_cleanly(profile)) {
        char *ending = ending_text(profile);
        bool is_passive = profile->ended.how == ENDED_SIGNAL || profile->ended.how == ENDED_RUNNING;
        char *note =
            concat(checked->path, ": the program ", is_passive ? "was " : "", ending, NULL);
        array_push(&checked->notes, note);
        checked->unclean = checked->unclean ? checked->unclean : note;
        free(ending);
    }
    return true;
}

/* Every program starts with some MiB of pages, which the first snapshot that has any shows. */
static bool is_wrapper(const struct profile *profile)
{
    int64_t at_start = 0;
    for (size_t i = 0; profile->settings.pages_as_heap && !at_start && i < profile->snapshots.count;
         i++)
        at_start = profile->snapshots.items[i].heap_bytes;
    return profile_importance(profile).added_bytes - at_start < KEEP_POLICY_BYTES;
}

static bool open_larger(struct checked *checked, const struct subject *wrapper,
                        const struct other_process *larger, struct error *error)
{
    struct stat status;
    const char *problem = NULL, *run_id = wrapper->profile->run_id;
    checked->path = other_process_path(wrapper->profile, wrapper->path, larger);
    if (!checked->path || stat(checked->path, &status) != 0 || !S_ISREG(status.st_mode))
        problem = "is missing";
    else if (!subject_open(checked->subject, checked->path, wrapper->blame->selectors, error))
        return false;
    else if (!run_id || !checked->subject->profile->run_id ||
             strcmp(run_id, checked->subject->profile->run_id) != 0)
        problem = "is now another run's";
    if (problem) {
        error_set(error,
                  "%s is only a wrapper's profile, and the file of its run's largest process, %s "
                  "(pid %" PRId64 "), %s%s%s",
                  wrapper->path, larger->program, larger->pid, problem, checked->path ? ": " : "",
                  checked->path ? checked->path : "");
        error->hint = "keep the two files together, or name that process's file in its place";
        return false;
    }
    array_push(&checked->notes,
               xasprintf("judged %s, of %s (pid %" PRId64 "), %s: %s is of one that added only %s",
                         checked->path, larger->program, larger->pid,
                         larger == profile_larger_process(wrapper->profile)
                             ? "the run's largest process"
                             : "which lost most",
                         wrapper->path,
                         text_bytes(profile_importance(wrapper->profile).added_bytes).text));
    return is_fit(checked, error);
}

/* Returns the process to judge in the given one's call site, if that has lost nothing itself: the
 * one that has lost most, or else `larger`. */
static const struct other_process *choose_by_losses(struct checked *checked,
                                                    const struct profile *profile,
                                                    const struct other_process *larger)
{
    const struct other_process *worst = NULL;
    for (const struct other_process *other = profile->others.items;
         other < profile->others.items + profile->others.count; other++) {
        if (other->lost_bytes <= 0)
            continue;
        array_push(&checked->notes,
                   xasprintf("%s (pid %" PRId64 "), of the same run, lost %s", other->program,
                             other->pid, text_bytes(other->lost_bytes).text));
        worst = worst && worst->lost_bytes >= other->lost_bytes ? worst : other;
    }
    return profile->inspection && inspection_lost(profile->inspection).blocks > 0 ? NULL
           : worst                                                                ? worst
                                                                                  : larger;
}

bool checked_open(struct checked *checked, struct subject *subject, const char *path,
                  const struct selectors *selectors, bool is_about_leaks, struct error *error)
{
    *checked = (struct checked){.subject = subject, .path = xstrdup(path)};
    if (!subject_open(checked->subject, path, selectors, error) || !is_fit(checked, error))
        return false;
    struct subject given = *subject;
    const struct other_process *larger = profile_larger_process(given.profile);
    if (is_about_leaks && is_wrapper(given.profile))
        larger = choose_by_losses(checked, given.profile, larger);
    else if (is_about_leaks)
        choose_by_losses(checked, given.profile, NULL);
    if (larger && !is_wrapper(given.profile))
        array_push(&checked->notes, larger_process_text(given.profile, path));
    if (!larger || !is_wrapper(given.profile))
        return true;
    *subject = (struct subject){0};
    free(checked->path);
    bool is_open = open_larger(checked, &given, larger, error);
    subject_close(&given);
    return is_open;
}

void checked_close(struct checked *checked)
{
    for (size_t i = 0; i < checked->notes.count; i++)
        free(checked->notes.items[i]);
    array_free(&checked->notes);
    free(checked->path);
}
