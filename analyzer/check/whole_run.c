#include "analyzer/check/whole_run.h"

#include <sys/stat.h>

#include "analyzer/analysis/resident.h"
#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/render/notices.h"
#include "analyzer/whole_run/print.h"
#include "analyzer/whole_run/tracker.h"

static void note_unclean(struct checked *checked, char *note)
{
    array_push(&checked->notes, note);
    checked->unclean = checked->unclean ? checked->unclean : note;
}

static bool is_all_there(const struct run_files *files, const char *path, struct error *error)
{
    const struct profile *first = files->first;
    if (!files->run->complete || !first->complete || !first->settings.heap)
        return error_set(error, "the run of %s is incomplete, so it cannot be checked", path);
    if (whole_run_was_watched(files->run))
        return true;
    /* Without the first process's account of the others, their absence would pass for thrift. */
    if (!first->lists_others)
        return error_set(error,
                         "the profile of the first process of the run of %s is not beside it, or "
                         "does not list the others, so the run cannot be checked",
                         path);
    return files->run->process_count > (int64_t)first->others.count ||
           error_set(error, "some files of the run of %s are missing, so it cannot be checked",
                     path);
}

static void note_ending(struct checked *checked, const struct profile *first, const char *name)
{
    if (ended_cleanly(first))
        return;
    char *ending = ending_text(first);
    note_unclean(checked, concat(name, ": ", ending, NULL));
    free(ending);
}

/* Files may be of several runs, as when each MPI rank has a launcher. Each must be whole. */
static bool vet_each_run(struct checked *checked, const struct whole_run *joined,
                         char *const *paths, struct error *error)
{
    struct text_set vetted = {0};
    int64_t listed = 0;
    bool is_whole = true;
    for (char *const *path = paths; is_whole && *path; path++) {
        if (text_set_has(&vetted, *path))
            continue;
        struct run_files files;
        is_whole = run_files_open(&files, (char *[]){*path, NULL}, true, error) &&
                   is_all_there(&files, *path, error);
        if (is_whole) {
            note_ending(checked, files.first, *path);
            listed += 1 + (int64_t)files.first->others.count;
        }
        for (size_t i = 0; i < files.files.count; i++)
            text_set_add(&vetted, files.files.items[i].path);
        run_files_close(&files);
    }
    text_set_free(&vetted);
    return is_whole &&
           (joined->process_count >= listed ||
            error_set(error, "some files of these runs are missing, so they cannot be checked"));
}

bool checked_open_run(struct checked *checked, struct run_files *files, char *const *paths,
                      struct error *error)
{
    *checked = (struct checked){.path = xstrdup(paths[0])};
    if (!run_files_open(files, paths, true, error))
        return false;
    char *victims = run_victims_text(files->run);
    if (victims)
        note_unclean(checked, victims);
    if (files->first->earlier_peak_bytes > whole_run_peak_bytes(files->run, HELD_HEAP))
        array_push(&checked->notes, xasprintf("the first process held %s before its last exec",
                                              text_bytes(files->first->earlier_peak_bytes).text));
    if (paths[1] ? !vet_each_run(checked, files->run, paths, error)
                 : !is_all_there(files, paths[0], error))
        return false;
    if (!paths[1])
        note_ending(checked, files->first, "the run's first process");
    if (files->run->process_count == 1 && files->first->small_processes_bytes <= 0)
        array_push(&checked->notes,
                   xstrdup("this run has only one process; if each process of a job had a "
                           "launcher of its own, give the files of all"));
    else if (!whole_run_was_watched(files->run))
        array_push(&checked->notes,
                   xstrdup("no launcher watched this run as a whole, so processes without a file "
                           "are missing, and shared pages count once for each process"));
    return true;
}

static int64_t private_mappings_of(const struct profile *profile, const struct selectors *selectors)
{
    struct blame *blame = blame_new(profile, selectors);
    struct weights mappings = weights_of_private_mappings(blame);
    int64_t bytes = mappings.total;
    weights_free(&mappings);
    blame_free(blame);
    return bytes;
}

int64_t whole_run_private_mappings(const struct run_files *files, const struct selectors *selectors)
{
    int64_t most = whole_run_figure(files->run, HELD_RESIDENT).high;
    int64_t bytes = private_mappings_of(files->first, selectors);
    struct id_map counted = {0};
    id_map_intern(&counted, (uint64_t)files->first->pid, 0);
    for (size_t i = files->files.count; bytes < most && i-- > 0;) {
        const struct run_file *file = &files->files.items[i];
        struct stat status;
        if (id_map_get(&counted, (uint64_t)file->pid) != NO_ID || stat(file->path, &status) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        id_map_intern(&counted, (uint64_t)file->pid, 0);
        struct error ignored; /* The totals stand without it. */
        struct profile *profile = profile_load(file->path, &ignored);
        bytes += profile ? private_mappings_of(profile, selectors) : 0;
        profile_free(profile);
    }
    id_map_free(&counted);
    return bytes < most ? bytes : most;
}

struct figure whole_run_figure(const struct whole_run *run, enum holding_kind kind)
{
    int64_t bytes = whole_run_peak_bytes(run, kind);
    /* The floor takes in heaps that have no file, and so no place in the timeline. */
    struct figure figure =
        figure_exact(kind == HELD_HEAP ? larger(bytes, run->heap_floor_bytes) : bytes);
    if (kind == HELD_HEAP && run->sampled)
        figure_widen(&figure, 0, UNBOUNDED, CAUSE_SAMPLING);
    else if (kind == HELD_HEAP)
        figure_widen(&figure, run->heap_floor_bytes, run->heap_ceiling_bytes,
                     CAUSE_BETWEEN_READINGS);
    else if (run->resident_floor_bytes != UNMEASURED && run->resident_ceiling_bytes != UNMEASURED)
        figure_widen(&figure, run->resident_floor_bytes, run->resident_ceiling_bytes,
                     CAUSE_BETWEEN_READINGS);
    return figure;
}
