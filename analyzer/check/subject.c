#include "analyzer/check/subject.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/notices.h"
#include "common/keep_policy.h"

static void note_ending(struct checked *checked)
{
    const struct profile *profile = checked->subject->profile;
    if (!profile_tells_ending(profile) || ended_cleanly(profile))
        return;
    char *ending = ending_text(profile);
    bool is_passive = profile->ended.how == ENDED_SIGNAL || profile->ended.how == ENDED_RUNNING;
    char *note = concat(checked->path, ": the program ", is_passive ? "was " : "", ending, NULL);
    array_push(&checked->notes, note);
    checked->unclean = checked->unclean ? checked->unclean : note;
    free(ending);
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
               xasprintf("judged %s, of %s (pid %" PRId64
                         "), the run's largest process: %s is of one that added only %s",
                         checked->path, larger->program, larger->pid, wrapper->path,
                         text_bytes(profile_importance(wrapper->profile).added_bytes).text));
    note_ending(checked);
    return true;
}

bool checked_open(struct checked *checked, struct subject *subject, const char *path,
                  const struct selectors *selectors, bool unwraps, struct error *error)
{
    *checked = (struct checked){.subject = subject, .path = xstrdup(path)};
    if (!subject_open(subject, path, selectors, error))
        return false;
    note_ending(checked);
    if (!unwraps)
        return true;
    char *earlier = earlier_image_text(subject->profile);
    if (earlier)
        array_push(&checked->notes, earlier);
    const struct profile *given = subject->profile;
    const struct other_process *larger = profile_larger_process(given);
    if (!is_wrapper(given)) {
        if (larger)
            array_push(&checked->notes, larger_process_text(given, path));
        return true;
    }
    checked->may_miss_program =
        larger ? !given->complete : profile_warning(given, "lost_children") != NULL;
    if (!larger)
        return true;
    checked->wrapper = *subject;
    *subject = (struct subject){0};
    free(checked->path);
    return open_larger(checked, &checked->wrapper, larger, error);
}

struct profile *load_other_of_run(const struct profile *first, const char *path)
{
    struct stat status;
    struct error ignored; /* It counts as missing. */
    struct profile *profile = path && stat(path, &status) == 0 && S_ISREG(status.st_mode)
                                  ? profile_load(path, &ignored)
                                  : NULL;
    if (profile && profile->run_id && first->run_id &&
        strcmp(profile->run_id, first->run_id) == 0 && profile->pid != first->pid)
        return profile;
    profile_free(profile);
    return NULL;
}

static int64_t total_of(const struct profile *profile, enum metric metric)
{
    if (metric == METRIC_RESIDENT)
        return profile->peak_rss_bytes;
    if (metric == METRIC_CALLS)
        return profile_total(profile, MEASURE_ALLOCATIONS);
    return metric == METRIC_PEAK
               ? profile_peak_figure(profile).value
               : profile->snapshots.items[profile->snapshots.count - 1].heap_bytes;
}

void checked_doubt_by_others(struct checked *checked, enum metric metric, int64_t limit,
                             struct figure *figure)
{
    const struct profile *wrapper = checked->wrapper.profile;
    if (!wrapper || checked->subject->blame->filtered)
        return;
    /* The first of the others is the one that is judged. */
    for (size_t i = 1; i < wrapper->others.count && figure_judge(*figure, limit) == VERDICT_WITHIN;
         i++) {
        const struct other_process *other = &wrapper->others.items[i];
        char *path = other_process_path(wrapper, checked->wrapper.path, other);
        struct profile *profile = load_other_of_run(wrapper, path);
        int64_t total = profile ? total_of(profile, metric) : 0;
        if (total > limit) {
            figure_widen(figure, figure->low, total, CAUSE_OTHER_PROCESS);
            array_push(
                &checked->notes,
                xasprintf("%s (pid %" PRId64 "), of the same run, reached %s: see %s",
                          other->program, other->pid,
                          (metric == METRIC_CALLS ? text_count(total) : text_bytes(total)).text,
                          path));
        }
        profile_free(profile);
        free(path);
    }
}

void checked_close(struct checked *checked)
{
    for (size_t i = 0; i < checked->notes.count; i++)
        free(checked->notes.items[i]);
    array_free(&checked->notes);
    free(checked->path);
    subject_close(&checked->wrapper);
}
