/* massline recover: finish a recording that nobody lived to finish. */
#include <errno.h>
#include <fnmatch.h>
#include <stddef.h>
#include <unistd.h>

#include "analyzer/base/text_set.h"
#include "analyzer/commands/command.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/other_processes.h"
#include "analyzer/recording/discovery.h"

struct recover_options {
    const char *massif_out_file, *json_out_file;
    bool quiet, at_exit;
};

static const struct option_spec specs[] = {
    {"massif-out-file", 0, OPTION_TEXT, offsetof(struct recover_options, massif_out_file), "FILE",
     "write the Massif file here, not where the run would have", 0, 0},
    {"json-out-file", 0, OPTION_TEXT, offsetof(struct recover_options, json_out_file), "FILE",
     "likewise for the JSON profile", 0, 0},
    {"quiet", 'q', OPTION_FLAG, offsetof(struct recover_options, quiet), NULL,
     "print only warnings", 0, 0},
    {"at-exit", 0, OPTION_FLAG, offsetof(struct recover_options, at_exit), NULL,
     "for the library's use: end the run as a launcher would", 0, 0},
    {0},
};

/* Stands in for the launcher, for this process and any of its run that died without a word. */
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
    /* The library has its own advice for any failure, and this one has had better. */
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

static int recover(const struct invocation *invocation)
{
    struct selection selection = {0};
    if (invocation->operand_count == 0)
        select_recordings(&selection, "*.rec");
    for (char **operand = invocation->operands; *operand; operand++) {
        size_t count = selection.paths.count;
        select_recordings(&selection, *operand);
        if (selection.paths.count == count)
            array_push(&selection.paths, xstrdup(*operand));
    }
    int status = recover_all(selection.paths.items, selection.paths.count, invocation->options);
    for (size_t i = 0; i < selection.paths.count; i++)
        free(selection.paths.items[i]);
    array_free(&selection.paths);
    text_set_free(&selection.names);
    return status;
}

const struct command recover_command = {
    .name = "recover",
    .summary = "write the files of a recording that nobody lived to finish",
    .example = "massline recover    # all that are meant for this folder",
    .operands = "[FILE.rec...]",
    .max_operands = -1,
    .groups = (const struct option_group[]){{specs, 0}, {0}},
    .defaults = &(const struct recover_options){0},
    .options_size = sizeof(struct recover_options),
    .run = recover,
};
