/* massline top: the heap of a running target. */

#include "analyzer/commands/command.h"
#include "analyzer/top/screen.h"

#define FIELD(name) offsetof(struct top_options, name)
#define ORDERS "live|growth|mapped|resident|untouched"

static const struct option_spec specs[] = {
    {"once", 0, OPTION_FLAG, FIELD(once), NULL, "print one frame as plain text", 0, 0},
    {"whole-run", 0, OPTION_FLAG, FIELD(whole_run), NULL,
     "list all the run's processes, with their total", 0, 0},
    {"sort", 0, OPTION_CHOICE, FIELD(order), ORDERS, "what ranks the functions [live]", 0, 0},
    {"metric", 0, OPTION_CHOICE, FIELD(order), ORDERS, "the same as --sort", 0, 0},
    {"debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
     "also look for debug files here; repeatable", 0, 0},
    {0},
};

static int run_top(const struct invocation *invocation)
{
    const struct top_options *options = invocation->options;
    struct error error;
    pid_t pid = 0;
    if (invocation->operand_count > 0 && !live_parse_pid(invocation->operands[0], &pid, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    bool shown = top_run(options, pid, &error);
    if (!shown)
        error_print(&error);
    return shown ? STATUS_OK : STATUS_FAILED;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch the heap of a running target",
    .example = "massline top 1234",
    .operands = "[PID]",
    .max_operands = 1,
    .groups =
        (const struct option_group[]){
            {specs, 0},
            {top_option_specs, FIELD(selectors)},
            {blame_option_specs, FIELD(selectors)},
            {0},
        },
    .defaults = &(const struct top_options){.selectors = SELECTORS_DEFAULTS},
    .options_size = sizeof(struct top_options),
    .run = run_top,
};
