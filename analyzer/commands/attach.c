/* massline attach: profile a program that is already running. */
#include <string.h>
#include <unistd.h>

#include "analyzer/attach/attach.h"
#include "analyzer/base/error.h"
#include "analyzer/commands/command.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/preflight.h"
#include "analyzer/recording/live.h"
#include "analyzer/snapshots/scheduler.h"
#include "common/system_call.h"

#define DURATION "--duration"
#define SAME_SECCOMP "--same-seccomp"

static const struct option_spec specs[] = {
    {"duration", 0, OPTION_SECONDS, offsetof(struct attach_options, duration_seconds), "SECONDS",
     "detach after this long [at Ctrl-C, or the program's end]", 0, INT32_MAX},
    {"same-seccomp", 0, OPTION_YES_NO, offsetof(struct attach_options, same_seccomp), "yes|no",
     "the program's seccomp filters are massline's own, as in one container [no]", 0, 0},
    {0},
};

static const char *const options_of_run_alone[] = {"pages-as-heap",
                                                   "stacks",
                                                   "allocator",
                                                   "start-paused",
                                                   "ignore-fn",
                                                   "error-exitcode",
                                                   "leak-check",
                                                   "inspect",
                                                   "suppressions",
                                                   "tool",
                                                   "trace-children",
                                                   "trace-children-skip",
                                                   "trace-children-skip-by-arg",
                                                   NULL};

/* The library gets the run's options, which are all words but the PID and attach's own. */
static bool make_attach_plan(struct run_plan *plan, const struct invocation *invocation, pid_t pid,
                             struct error *error)
{
    ARRAY(char *) words = {0};
    for (char **word = invocation->words; *word; word++) {
        if (strcmp(*word, DURATION) == 0 && word[1])
            word++;
        else if (*word != invocation->operands[0] &&
                 strncmp(*word, DURATION "=", sizeof DURATION) != 0 &&
                 strncmp(*word, SAME_SECCOMP, strlen(SAME_SECCOMP)) != 0)
            array_push(&words, *word);
    }
    array_push(&words, NULL);
    bool is_made = make_plan(plan, words.items, NULL, error);
    array_free(&words);
    plan->root_pid = pid;
    plan->launcher_pid = getpid();
    plan->launched_ns = monotonic_ns();
    return is_made;
}

static int attach(const struct invocation *invocation)
{
    static struct run_plan plan;
    const struct attach_options *options = invocation->options;
    struct error error;
    pid_t pid;
    if (!live_parse_pid(invocation->operands[0], &pid, &error) ||
        !make_attach_plan(&plan, invocation, pid, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    if (process_exists(pid) && !schedule_suits_process(&plan.options.schedule, pid, &error)) {
        error_print(&error);
        return STATUS_FAILED;
    }
    redirect_to_log_descriptor(&plan.options);
    return attach_record(&plan, options);
}

const struct command attach_command = {
    .name = "attach",
    .summary = "profile a program that is already running, and then leave it as it was",
    .example = "massline attach 4242 --duration=60\nmassline report",
    .operands = "PID",
    .min_operands = 1,
    .max_operands = 1,
    .groups = (const struct option_group[]){{specs, 0}, RUN_OPTION_GROUPS, {0}},
    .unlisted = options_of_run_alone,
    .defaults = &(const struct attach_options){.duration_seconds = -1},
    .options_size = sizeof(struct attach_options),
    .run = attach,
};
