#include "analyzer/process/finish.h"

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
#include "analyzer/process/closing.h"
#include "common/worth.h"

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
    return worth_keeping(recording->header, recording->plan);
}

static bool holds_namesake(const char *path, const char *run_id)
{
    struct stat status;
    struct error ignored;
    struct profile *old =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? profile_load(path, &ignored) : NULL;
    bool is_namesake =
        old && old->run_id && strcmp(old->run_id, run_id) == 0 && old->ended.how != ENDED_RUNNING;
    profile_free(old);
    return is_namesake;
}

/* Process ids repeat, in a long run and across namespaces. The later ones add -2, -3 and so on. */
static void avoid_namesakes(struct run_outputs *outputs, const char *run_id)
{
    size_t massif_length = strlen(outputs->massif), json_length = strlen(outputs->json);
    for (int number = 2; json_length + 16 < PATH_MAX && holds_namesake(outputs->json, run_id);
         number++) {
        snprintf(outputs->json + json_length, PATH_MAX - json_length, "-%d", number);
        if (massif_length > 0 && strncmp(outputs->massif, "/dev/", 5) != 0)
            snprintf(outputs->massif + massif_length, PATH_MAX - massif_length, "-%d", number);
    }
}

static bool name_outputs(const struct finisher *finisher, struct recording *recording,
                         struct run_outputs *outputs, struct error *error)
{
    char message[OPTION_MESSAGE_SIZE], folder[PATH_MAX];
    struct run_plan *plan = xmalloc(sizeof *plan);
    const struct run_plan *given = finisher->plan ? finisher->plan : recording->plan;
    plan->options = given->options;
    plan->root_pid = given->root_pid;
    plan->start_dir = given->start_dir;
    char *const *environment = recording->variables.items;
    int64_t pid = recording->header->pid;
    if (finisher->massif_out_file || finisher->json_out_file) {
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
        avoid_namesakes(outputs, recording->plan->id);
    free(plan);
    return is_named || error_set(error, "%s", message);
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

static bool save_both(const struct profile *profile, const struct run_outputs *outputs,
                      struct error *error)
{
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

static bool write_files(struct finisher *finisher, struct recording *recording)
{
    struct error error;
    struct run_outputs outputs;
    if (!finisher->symbolizer)
        finisher->symbolizer = symbolizer_for_run(&recording->plan->options);
    bool is_named = name_outputs(finisher, recording, &outputs, &error);
    /* An image that ran as another user may have been unable to remove the one before it. */
    if (is_named && recording->header->exec == REC_EXEC_FOLLOWED &&
        holds_namesake(outputs.json, recording->plan->id))
        return true;
    struct profile *profile = NULL;
    bool is_written =
        is_named &&
        (profile = recording_read(recording, READ_AT_A_CUT, finisher->symbolizer, &error)) &&
        save_both(profile, &outputs, &error);
    if (is_written)
        array_push(&finisher->processes,
                   closing_summarize(profile, &outputs, profile->pid == recording->plan->root_pid));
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
        write_files(finisher, recording)) {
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
    write_files(finisher, recording);
}

void finisher_free(struct finisher *finisher)
{
    for (size_t i = 0; i < finisher->processes.count; i++)
        closing_release(&finisher->processes.items[i]);
    array_free(&finisher->processes);
    for (size_t i = 0; i < finisher->kept.count; i++)
        free(finisher->kept.items[i]);
    array_free(&finisher->kept);
    for (size_t i = 0; i < finisher->left_behind.count; i++)
        free(finisher->left_behind.items[i]);
    array_free(&finisher->left_behind);
    if (finisher->symbolizer)
        symbolizer_free(finisher->symbolizer);
}

bool redirect_to_log(const struct run_plan *plan, int64_t pid, char *const *environment,
                     struct error *error)
{
    char name[PATH_MAX], message[OPTION_MESSAGE_SIZE];
    if (!plan->options.log_file)
        return true;
    if (!run_expand_name(plan->options.log_file, pid, environment, name, sizeof name, message))
        return error_set(error, "%s", message);
    char *path = name[0] == '/' ? xstrdup(name) : concat(plan->start_dir, "/", name, NULL);
    int file = open(
        path, O_WRONLY | O_CREAT | O_CLOEXEC | (pid == plan->root_pid ? O_TRUNC : O_APPEND), 0666);
    bool is_open = file >= 0 && dup2(file, STDERR_FILENO) >= 0;
    if (!is_open)
        error_set(error, "cannot write '%s': %s", path, strerror(errno));
    if (file > STDERR_FILENO)
        close(file);
    free(path);
    return is_open;
}
