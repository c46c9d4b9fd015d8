#include "analyzer/launch/finish.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/other_processes.h"
#include "analyzer/leaks/inspect.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/whole_run/sampler.h"
#include "common/keep_policy.h"
#include "common/version.h"

/* True if the file is the JSON profile of a process of this run that has ended. */
static bool holds_profile_of_run(const char *path, const char *run_id)
{
    struct stat status;
    struct error ignored;
    struct profile *old =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? profile_load(path, &ignored) : NULL;
    bool is_of_run =
        old && old->run_id && strcmp(old->run_id, run_id) == 0 && old->ended.how != ENDED_RUNNING;
    profile_free(old);
    return is_of_run;
}

/* Process ids repeat, in a long run and across namespaces. The later ones add -2, -3 and so on. */
static void avoid_reused_pids(struct run_outputs *outputs, const char *run_id)
{
    size_t massif_length = strlen(outputs->massif), json_length = strlen(outputs->json);
    for (int number = 2; json_length + 16 < PATH_MAX && holds_profile_of_run(outputs->json, run_id);
         number++) {
        snprintf(outputs->json + json_length, PATH_MAX - json_length, "-%d", number);
        if (massif_length > 0 && strncmp(outputs->massif, "/dev/", 5) != 0)
            snprintf(outputs->massif + massif_length, PATH_MAX - massif_length, "-%d", number);
    }
}

bool name_outputs(const struct finisher *finisher, struct recording *recording,
                  struct run_outputs *outputs, struct error *error)
{
    char message[OPTION_MESSAGE_SIZE], folder[PATH_MAX];
    struct run_plan *plan = xmalloc(sizeof *plan);
    const struct run_plan *given = finisher->plan ? finisher->plan : recording->plan;
    plan->options = given->options;
    plan->root_pid = given->root_pid;
    plan->start_dir = given->start_dir;
    /* An attached process has no say in the names; they were checked with our own variables. */
    char *const *environment = given->is_attach ? environ : recording->variables.items;
    int64_t pid = recording->header->pid;
    /* Another user's recording does not choose a folder, so its files go into this one. */
    if (finisher->massif_out_file || finisher->json_out_file ||
        (recording->is_foreign && !finisher->plan)) {
        plan->options.massif_out_file = finisher->massif_out_file;
        plan->options.json_out_file = finisher->json_out_file;
        plan->root_pid = pid;
        plan->start_dir = getcwd(folder, sizeof folder) ? folder : "/";
        environment = environ;
    }
    bool is_named = run_plan_outputs(plan, pid, environment, outputs, message);
    if (!is_named && environment != environ) {
        /* A child may have lost a variable that the names draw on. */
        plan->options.massif_out_file = plan->options.json_out_file = NULL;
        plan->start_dir = given->output_dir;
        is_named = run_plan_outputs(plan, pid, environment, outputs, message);
    }
    if (is_named && pid != plan->root_pid)
        avoid_reused_pids(outputs, recording->plan->id);
    free(plan);
    return is_named || error_set(error, "%s", message);
}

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
    if (is_final ? !plan->options.inspect : !finisher->suppressions)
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
        holds_profile_of_run(outputs.json, recording->plan->id))
        return true;
    struct profile *profile = is_named ? read_profile(finisher, recording, is_final, &error) : NULL;
    if (profile && finisher->sampler)
        run_sampler_annotate(finisher->sampler, profile);
    if (is_final && !recording_is_first(recording))
        others_note(finisher, recording, is_named ? &outputs : NULL, profile);
    else if (is_final && profile)
        others_list(finisher, recording, &outputs, profile);
    /* Load addresses would undo the randomization of a process that still runs. */
    if (profile)
        profile->is_private = !is_final || recording->header->attached_rss;
    bool is_written = profile && save_both(profile, &outputs, &error);
    if (is_written)
        array_push(&finisher->processes,
                   finished_process_summarize(profile, &outputs, recording_is_first(recording)));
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
    if (finisher->perf_map && finisher->perf_map->pid && !recording->perf_map.pid) {
        recording->perf_map = *finisher->perf_map;
        recording->perf_map.folder = fcntl(finisher->perf_map->folder, F_DUPFD_CLOEXEC, 0);
    }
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
    struct figure lost = figure_exact(0);
    if (finisher->has_failed || finisher->processes.count == 0 || finisher->still_running > 0 ||
        finisher->dropped > 0)
        figure_widen(&lost, 0, UNBOUNDED, CAUSE_UNSEEN_PROCESS);
    for (size_t i = 0; i < finisher->processes.count; i++)
        lost = figure_sum(lost, finisher->processes.items[i].lost_blocks);
    return figure_judge(lost, 0) != VERDICT_WITHIN;
}

void finisher_free(struct finisher *finisher)
{
    for (size_t i = 0; i < finisher->processes.count; i++)
        finished_process_free(&finisher->processes.items[i]);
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

/* A recording cannot be read while it is being created. */
enum { CREATION_WAIT_MICROSECONDS = 20000, MAX_CREATION_WAITS = 10 };

struct sweep {
    struct finisher *finisher;
    bool takes_first_processes;
};

/* NULL, with no complaint, if another command has just finished it. */
static struct recording *open_once_created(const struct sweep *sweep, const char *path)
{
    struct error error;
    for (int waits = 0; access(path, F_OK) == 0; waits++) {
        struct recording *recording = recording_open(path, &error);
        if (recording || sweep->takes_first_processes)
            return recording;
        if (waits == MAX_CREATION_WAITS) {
            array_push(&sweep->finisher->left_behind, xstrdup(error.message));
            break;
        }
        usleep(CREATION_WAIT_MICROSECONDS);
    }
    return NULL;
}

/* Only a launcher's monitor has the run's timeline, and lists all its processes. It finishes the
 * first process's recording last, so until then the run's recordings are its to finish. */
static bool is_left_to_launcher(const struct finisher *finisher, const struct recording *recording)
{
    const struct run_plan *plan = recording->plan;
    struct process_state launcher;
    if (finisher->sampler || recording->header->attached_rss || !plan->launcher_pid ||
        !process_read_state((pid_t)plan->launcher_pid, &launcher) || launcher.has_ended ||
        strcmp(launcher.name, "massline") != 0)
        return false;
    char *first = discovery_path(plan, plan->root_pid);
    bool is_there = access(first, F_OK) == 0;
    free(first);
    return is_there;
}

static void finish_if_ended(const char *path, void *context)
{
    const struct sweep *sweep = context;
    struct recording *recording = open_once_created(sweep, path);
    if (recording && recording_is_first(recording) == sweep->takes_first_processes) {
        if (recording_has_ended(recording) && !is_left_to_launcher(sweep->finisher, recording))
            finisher_finish(sweep->finisher, recording);
        else
            sweep->finisher->still_running += recording_is_wanted(recording);
    }
    recording_close(recording);
}

void finisher_finish_others(struct finisher *finisher, const struct run_plan *plan)
{
    discovery_visit_run(plan, finish_if_ended, &(struct sweep){.finisher = finisher});
}

void finisher_finish_first(struct finisher *finisher, const struct run_plan *plan)
{
    discovery_visit_run(plan, finish_if_ended,
                        &(struct sweep){.finisher = finisher, .takes_first_processes = true});
}

void recover_for_folder(const char *folder)
{
    struct finisher finisher = {0};
    discovery_visit_for_folder(folder, finish_if_ended, &(struct sweep){&finisher, false});
    discovery_visit_for_folder(folder, finish_if_ended, &(struct sweep){&finisher, true});
    messages_print_leftovers(&finisher);
    for (size_t i = 0; i < finisher.processes.count; i++) {
        const struct finished_process *process = &finisher.processes.items[i];
        notice("recovered the profile of %s (pid %d)", process->program, (int)process->pid);
    }
    if (finisher.still_running > 0)
        notice(
            "a profiled program is still running here; see 'massline top' and 'massline snapshot'");
    finisher_free(&finisher);
}
