#include "analyzer/launch/recover.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/text_set.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/other_processes.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/recording/live.h"
#include "analyzer/snapshots/files.h"

enum { MOST_WAITING_RECORDINGS = 64 };

static void count_recording(const char *path, void *count)
{
    (void)path;
    ++*(size_t *)count;
}

/* Files that nobody named must not turn up in the working folder of a program that still runs. The
 * first process notes its end before it looks for others, so it cannot miss this one. */
static bool is_left_to_first_process(const struct run_plan *plan)
{
    if (plan->launcher_pid || plan->options.massif_out_file || plan->options.json_out_file)
        return false;
    struct error ignored;
    char *path = discovery_path(plan, plan->root_pid);
    struct recording *first = recording_open(path, &ignored);
    bool will_finish = first && !recording_has_ended(first);
    recording_close(first);
    free(path);
    size_t count = 0;
    discovery_visit_run(plan, count_recording, &count);
    return will_finish && count <= MOST_WAITING_RECORDINGS;
}

/* Stands in for the launcher, for this process and any of its run that died without running its
 * exit handlers. */
static void finish_at_exit(struct finisher *finisher, struct recording *recording)
{
    const struct run_plan *plan = recording->plan;
    struct error error;
    bool is_root = recording->header->pid == plan->root_pid;
    if (is_root && !redirect_to_log(plan, plan->root_pid, recording->variables.items, &error))
        error_print(&error);
    finisher->plan = plan;
    /* A child's stderr may be a pipe that its parent reads, so it says nothing. */
    if (!is_root) {
        if (is_left_to_first_process(plan))
            return;
        finisher_finish(finisher, recording);
        finisher_finish_others(finisher, plan);
        finisher_finish_first(finisher, plan);
        handover_leave(finisher, plan);
        return;
    }
    finisher_finish_others(finisher, plan);
    finisher_finish(finisher, recording);
    handover_collect(finisher, recording);
    messages_print_closing(finisher, plan->options.quiet);
}

static bool recover_one(const char *path, const struct recover_options *options)
{
    struct error error;
    struct recording *recording = recording_open(path, &error);
    if (!recording && is_recording_name(lbasename(path), NULL) && access(path, F_OK) != 0 &&
        errno == ENOENT) {
        if (!options->quiet && !options->at_exit)
            notice("'%s' is gone, as a recording is once it has been finished", path);
        return true;
    }
    if (recording && !recording_has_ended(recording)) {
        error_set(&error, "process %d is still writing '%s'", (int)recording->header->pid, path);
        error.hint = "'massline snapshot PID' writes the profile so far";
        recording_close(recording);
        recording = NULL;
    }
    if (!recording) {
        error_print(&error);
        return false;
    }
    struct finisher finisher = {.massif_out_file = options->massif_out_file,
                                .json_out_file = options->json_out_file};
    if (options->at_exit) {
        finish_at_exit(&finisher, recording);
    } else {
        finisher_finish(&finisher, recording);
        messages_print_closing(&finisher, options->quiet);
    }
    /* A failure has been explained already, so the library must not add its general advice. */
    bool succeeded = !finisher.has_failed || options->at_exit;
    finisher_free(&finisher);
    recording_close(recording);
    return succeeded;
}

struct selection {
    const char *pattern;
    struct text_set names; /* A recording may be found both by a link and where it lies. */
    ARRAY(char *) paths;
};

static void select_if_matching(const char *path, void *context)
{
    struct selection *selection = context;
    const char *name = lbasename(path);
    if (fnmatch(selection->pattern, name, 0) != 0 || text_set_has(&selection->names, name))
        return;
    text_set_add(&selection->names, name);
    array_push(&selection->paths, xstrdup(path));
}

/* A folder's recordings usually lie elsewhere, so the shell leaves "*.rec" to be matched here. */
static void select_recordings(struct selection *selection, const char *operand)
{
    if (access(operand, F_OK) == 0)
        return;
    selection->pattern = lbasename(operand);
    char *folder = xasprintf("%.*s.", (int)(selection->pattern - operand), operand);
    discovery_visit_for_folder(folder, select_if_matching, selection);
    free(folder);
}

static int recover_all(char *const *paths, size_t count, const struct recover_options *options)
{
    if (count == 0) {
        notice("no recording is waiting to be finished for this folder");
        return STATUS_FAILED;
    }
    if (count > 1 && (options->massif_out_file || options->json_out_file)) {
        notice("the files of several recordings cannot have one name; recover them one at a time");
        return STATUS_USAGE;
    }
    finishing_prepare_process();
    int status = STATUS_OK;
    for (size_t i = 0; i < count; i++)
        if (!recover_one(paths[i], options))
            status = STATUS_FAILED;
    return status;
}

int recover_recordings(const struct recover_options *options, char **operands)
{
    struct selection selection = {0};
    if (!*operands)
        select_recordings(&selection, "*.rec");
    for (char **operand = operands; *operand; operand++) {
        size_t count = selection.paths.count;
        select_recordings(&selection, *operand);
        if (selection.paths.count == count)
            array_push(&selection.paths, xstrdup(*operand));
    }
    int status = recover_all(selection.paths.items, selection.paths.count, options);
    for (size_t i = 0; i < selection.paths.count; i++)
        free(selection.paths.items[i]);
    array_free(&selection.paths);
    text_set_free(&selection.names);
    return status;
}

int snapshot_write(const struct snapshot_options *options, pid_t pid)
{
    struct error error;
    struct live_target *target =
        profile_suppress_by_files(NULL, &options->suppressions, NULL, &error)
            ? live_target_open(pid, &error)
            : NULL;
    if (!target) {
        error_print(&error);
        return STATUS_FAILED;
    }
    struct snapshot_names names = snapshot_names_claim("", target->pid, 1);
    bool json_follows_massif =
        options->massif_out_file && strcmp(options->massif_out_file, "none") != 0;
    struct finisher finisher = {
        .suppressions = options->leak_check || options->inspect ? &options->suppressions : NULL,
        .massif_out_file = options->massif_out_file ? options->massif_out_file : names.massif,
        .json_out_file =
            options->json_out_file || json_follows_massif ? options->json_out_file : names.json};
    finishing_prepare_process();
    target->recording->header->arenas_due_ns = 0;
    live_target_read_gauges(target);
    finisher_snapshot(&finisher, target->recording);
    messages_print_closing(&finisher, options->quiet);
    int status = finisher.has_failed ? STATUS_FAILED : STATUS_OK;
    finisher_free(&finisher);
    live_target_close(target);
    snapshot_names_release(&names);
    return status;
}
