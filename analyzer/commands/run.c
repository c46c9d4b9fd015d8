/* massline run: profile a program. */
#include <string.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/commands/command.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/monitor.h"
#include "analyzer/launch/preflight.h"
#include "analyzer/launch/target.h"
#include "analyzer/snapshots/scheduler.h"

/* No file of the run's may take the place of its program. */
static bool spares_program(const struct run_plan *plan, const char *program, struct error *error)
{
    static struct run_outputs outputs;
    char message[OPTION_MESSAGE_SIZE];
    if (!run_plan_outputs(plan, plan->root_pid, environ, &outputs, message))
        return error_set(error, "%s", message);
    bool is_spared = output_spares_input(outputs.massif, program, error) &&
                     output_spares_input(outputs.json, program, error) &&
                     output_spares_input(plan->options.log_file, program, error);
    return is_spared || error_set(error, "the output would overwrite the program '%s'", program);
}

static int supervise(struct target *target, const struct run_plan *plan, const char *preload)
{
    struct error error;
    if (!redirect_to_log(plan, target->pid, environ, &error))
        error_print(&error);
    if (plan->options.verbose)
        notice("process %d runs with LD_PRELOAD=%s, and records in %s", (int)target->pid, preload,
               plan->recording_dir);
    struct monitor_process monitor;
    if (monitor_process_start(&monitor, plan))
        return STATUS_OK;
    target_wait(target);
    /* A second monitor has less to do, and reads the files as they are now. */
    if (!monitor_process_end(&monitor, plan, target->ending)) {
        if (monitor_process_start(&monitor, plan))
            return STATUS_OK;
        if (!monitor_process_end(&monitor, plan, target->ending))
            monitor_process_give_up(plan, target->ending.wait_status);
    }
    int status = target_end_likewise(target);
    return monitor.fails_leak_check && plan->options.error_exitcode
               ? (int)plan->options.error_exitcode
               : status;
}

static int run(const struct invocation *invocation)
{
    static struct run_plan plan;
    struct error error;
    struct target target = {0};
    char path[PATH_MAX], *preload = NULL;
    int status = make_plan(&plan, invocation->words, invocation->operands[0], &error)
                     ? preflight_program(invocation->operands[0], &plan.options, path, &error)
                     : STATUS_LAUNCHER_FAILED;
    if (!status && (!spares_program(&plan, path, &error) ||
                    !schedule_suits_process(&plan.options.schedule, getpid(), &error) ||
                    !(preload = preflight_preload(&plan.options, &error))))
        status = STATUS_LAUNCHER_FAILED;
    if (!status)
        status = target_start(&target, &plan, path, invocation->operands, preload, &error);
    if (status)
        error_print(&error);
    else
        status = supervise(&target, &plan, preload);
    free(preload);
    return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "profile a program, and write a Massif file and a JSON profile",
    .example = "massline run ./prog arg\nmassline report",
    .operands = "PROGRAM [ARGUMENT...]",
    .min_operands = 1,
    .max_operands = -1,
    .launches = true,
    .groups = run_option_groups,
    .run = run,
};
