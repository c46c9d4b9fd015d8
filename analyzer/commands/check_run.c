#include "analyzer/commands/check_run.h"

#include "analyzer/base/text.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/run_words.h"

static void note_unclean(struct checked *checked, char *note)
{
    array_push(&checked->notes, note);
    checked->unclean = checked->unclean ? checked->unclean : note;
}

bool checked_open_run(struct checked *checked, struct run_files *files, const char *path,
                      struct error *error)
{
    *checked = (struct checked){.path = xstrdup(path)};
    if (!run_files_open(files, (char *[]){checked->path, NULL}, true, error))
        return false;
    const struct profile *first = files->first;
    if (!files->run->complete || !first->complete || !first->settings.heap)
        return error_set(error, "the run of %s is incomplete, so it cannot be checked", path);
    /* Without the first process's account of the others, their absence would pass for thrift. */
    if (!whole_run_was_watched(files->run) && !first->lists_others)
        return error_set(error,
                         "the profile of the first process of the run of %s is not beside it, or "
                         "does not list the others, so the run cannot be checked",
                         path);
    if (!whole_run_was_watched(files->run) &&
        files->run->process_count <= (int64_t)first->others.count)
        return error_set(error, "some files of the run of %s are missing, so it cannot be checked",
                         path);
    char *victims = run_victims_text(files->run);
    if (victims)
        note_unclean(checked, victims);
    if (!ended_cleanly(first)) {
        char *ending = ending_text(first);
        note_unclean(checked, concat("the run's first process: ", ending, NULL));
        free(ending);
    }
    if (!whole_run_was_watched(files->run) && files->run->process_count > 1)
        array_push(&checked->notes,
                   xstrdup("no launcher watched this run, so processes without a file are "
                           "missing, and shared pages count once for each process"));
    return true;
}

void checked_qualify_run(struct checked *checked, const struct whole_run *run,
                         enum holding_kind kind, int64_t limit)
{
    if (kind == HELD_HEAP && whole_run_peak_bytes(run, kind) <= limit &&
        run->heap_ceiling_bytes > limit)
        array_push(&checked->notes,
                   xasprintf("between two readings the total may have reached %s, over the limit",
                             text_bytes(run->heap_ceiling_bytes).text));
}
