#include "analyzer/launch/finish.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/launch/closing.h"
#include "analyzer/launch/others.h"
#include "analyzer/launch/output_names.h"
#include "analyzer/leaks/inspect.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/whole_run/sampler.h"
#include "common/keep_policy.h"
#include "common/version.h"

enum { SITES_WORTH_A_THREAD = 2000 };

void finishing_prepare_process(void)
{
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE,
                                    RLIMIT_CPU};
    for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
    }
    signal(SIGXFSZ, SIG_IGN); /* A write then fails, with a cause to report. */
    mallopt(M_ARENA_MAX, 1);  /* A second arena would take 64 MiB of a hard limit. */
}

struct symbolizer *symbolizer_for_run(const struct run_options *options)
{
    return symbolizer_new(&(struct symbolizer_options){.debug_dirs = options->debug_dirs.items,
                                                       .debug_dir_count = options->debug_dirs.count,
                                                       .debuginfod = options->debuginfod});
}

bool recording_is_wanted(const struct recording *recording)
{
    return keep_policy_keeps(recording->header, recording->plan);
}

struct saving {
    const struct profile *profile;
    const char *path;
    bool succeeded;
    struct error error;
};

static void *save_massif(void *argument)
{
    struct saving *saving = argument;
    saving->succeeded =
        !saving->path[0] || profile_save_massif(saving->profile, saving->path, &saving->error);
    return NULL;
}

static bool save_both(struct profile *profile, const struct run_outputs *outputs,
                      struct error *error)
{
    profile->written_by = MASSLINE_VERSION;
    profile_fit_depth_limit(profile);
    struct saving massif = {.profile = profile, .path = outputs->massif};
    pthread_t thread;
    bool in_parallel = profile->sites.count >= SITES_WORTH_A_THREAD &&
                       strcmp(outputs->massif, outputs->json) != 0 &&
                       pthread_create(&thread, NULL, save_massif, &massif) == 0;
    if (!in_parallel)
        save_massif(&massif);
    bool saved_json = !outputs->json[0] || profile_save_json(profile, outputs->json, error);
    if (in_parallel)
        pthread_join(thread, NULL);
    if (!massif.succeeded)
        *error = massif.error;
    return saved_json && massif.succeeded;
}

static struct profile *read_profile(const struct finisher *finisher, struct recording *recording,
                                    bool is_final, struct error *error)
{
    const struct run_plan *plan = finisher->plan ? finisher->plan : recording->plan;
    if (is_final ? !plan->options.leak_check : !finisher->suppressions)
        return recording_read(recording, READ_AT_A_CUT, finisher->symbolizer, error);
    struct profile *profile = read_and_inspect(
        recording, is_final ? INSPECTED_AT_EXIT : INSPECT_NOW, finisher->symbolizer, error);
    struct error fault;
    if (profile &&
        (!profile_suppress_by_files(profile, &plan->options.suppressions, plan->start_dir,
                                    &fault) ||
         (!is_final && !profile_suppress_by_files(profile, finisher->suppressions, NULL, &fault))))
        profile_warn(profile, "suppressions_unread", 1, "suppressions were not applied: %s",
                     fault.message);
    return profile;
}

static bool write_files(struct finisher *finisher, struct recording *recording, bool is_final)
{
    struct error error;
    struct run_outputs outputs;
    if (!finisher->symbolizer)
        finisher->symbolizer =
            symbolizer_for_run(&(finisher->plan ? finisher->plan : recording->plan)->options);
    bool is_named = name_outputs(finisher, recording, &outputs, &error);
    /* An image that ran as another user may have been unable to remove the one before it. */
    if (is_named && recording->header->exec == REC_EXEC_FOLLOWED &&
        holds_namesake(outputs.json, recording->plan->id))
        return true;
    struct profile *profile = is_named ? read_profile(finisher, recording, is_final, &error) : NULL;
    if (profile && finisher->sampler)
        run_sampler_annotate(finisher->sampler, profile);
    if (is_final && !recording_is_first(recording))
        others_note(finisher, recording, is_named ? &outputs : NULL, profile);
    else if (is_final && profile)
        others_list(finisher, recording, &outputs, profile);
    bool is_written = profile && save_both(profile, &outputs, &error);
    if (is_written)
        array_push(&finisher->processes,
                   closing_summarize(profile, &outputs, recording_is_first(recording)));
    else
        error_print(&error);
    finisher->has_failed |= !is_written;
    profile_free(profile);
    return is_written;
}

static bool has_failed_on(const struct finisher *finisher, const struct recording *recording)
{
    for (size_t i = 0; i < finisher->kept.count; i++)
        if (strcmp(finisher->kept.items[i], recording->path) == 0)
            return true;
    return false;
}

void finisher_finish(struct finisher *finisher, struct recording *recording)
{
    if (has_failed_on(finisher, recording))
        return;
    struct flock lock = {.l_type = recording->is_writable ? F_WRLCK : F_RDLCK, .l_len = 1};
    while (fcntl(recording->file, F_OFD_SETLKW, &lock) != 0 && errno == EINTR)
        continue;
    if (recording->header->is_finished || !recording_is_wanted(recording) ||
        write_files(finisher, recording, true)) {
        recording->header->is_finished = 1;
        recording_remove(recording);
        if (recording_is_linked(recording) && access(recording->path, F_OK) == 0)
            array_push(&finisher->left_behind,
                       xasprintf("'%s' is finished, but cannot be removed", recording->path));
    } else if (recording_is_linked(recording)) {
        char *path = text_shell_word(recording->path);
        notice("the recording is kept; to try again: massline recover --massif-out-file=FILE %s",
               path);
        free(path);
        array_push(&finisher->kept, xstrdup(recording->path));
    }
    lock.l_type = F_UNLCK;
    fcntl(recording->file, F_OFD_SETLK, &lock);
}

void finisher_snapshot(struct finisher *finisher, struct recording *recording)
{
    write_files(finisher, recording, false);
}

bool finisher_fails_leak_check(const struct finisher *finisher)
{
    bool fails = finisher->has_failed || finisher->processes.count == 0;
    for (size_t i = 0; i < finisher->processes.count; i++)
        fails |= finisher->processes.items[i].lost_blocks > 0 ||
                 finisher->processes.items[i].lacks_verdict;
    return fails;
}

void finisher_free(struct finisher *finisher)
{
    for (size_t i = 0; i < finisher->processes.count; i++)
        closing_release(&finisher->processes.items[i]);
    array_free(&finisher->processes);
    array_free(&finisher->siblings);
    for (size_t i = 0; i < finisher->kept.count; i++)
        free(finisher->kept.items[i]);
    array_free(&finisher->kept);
    for (size_t i = 0; i < finisher->left_behind.count; i++)
        free(finisher->left_behind.items[i]);
    array_free(&finisher->left_behind);
    run_sampler_free(finisher->sampler);
    if (finisher->symbolizer)
        symbolizer_free(finisher->symbolizer);
}
