#include "analyzer/launch/output_names.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/formats/files.h"

bool holds_namesake(const char *path, const char *run_id)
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

bool name_outputs(const struct finisher *finisher, struct recording *recording,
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
        avoid_namesakes(outputs, recording->plan->id);
    free(plan);
    return is_named || error_set(error, "%s", message);
}
