/* massline top: the heap of a running target. */
#include <unistd.h>

#include "analyzer/commands/command.h"
#include "analyzer/top/screen.h"

enum { PLAIN_FUNCTIONS = 15, RATE_SPAN_US = 500000 };

struct top_options {
    bool once, whole_run;
    enum top_order order;
    struct option_list debug_dirs;
    struct selectors selectors;
};

#define FIELD(name) offsetof(struct top_options, name)

static const struct option_spec specs[] = {
    {"once", 0, OPTION_FLAG, FIELD(once), NULL, "print one frame as plain text", 0, 0},
    {"whole-run", 0, OPTION_FLAG, FIELD(whole_run), NULL,
     "list all the run's processes, with their total", 0, 0},
    {"sort", 0, OPTION_CHOICE, FIELD(order), "live|growth", "what ranks the functions [live]", 0,
     0},
    {"debug-dir", 0, OPTION_LIST, FIELD(debug_dirs), "DIR",
     "also look for debug files here; repeatable", 0, 0},
    {0},
};

static void print_plainly(const struct watch *watch, enum top_order order)
{
    struct terminal terminal = terminal_open(stdout);
    terminal.colour = false;
    struct top_view view = {.order = order,
                            .since_start = true,
                            .limit = selectors_limit(watch->selectors, PLAIN_FUNCTIONS)};
    top_frame_print(&terminal, watch, &view);
}

static bool show(struct watch *watch, const struct top_options *options, struct error *error)
{
    struct top_view view = {.order = options->order,
                            .lists_processes = options->whole_run,
                            .limit = selectors_limit(watch->selectors, SIZE_MAX)};
    bool is_plain = options->once || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO);
    if (!process_list_open(&watch->process_list, watch->target, error))
        return false;
    if (is_plain && options->whole_run) {
        struct terminal terminal = terminal_open(stdout);
        terminal.colour = false;
        process_list_print(&terminal, &watch->process_list, 0);
        return true;
    }
    if (!watch_read(watch, error))
        return false;
    if (is_plain) {
        if (watch->profile->ended.how == ENDED_RUNNING) {
            usleep(RATE_SPAN_US); /* A rate takes two readings. */
            if (!watch_read(watch, error))
                return false;
        }
    } else if (!top_screen_run(watch, &view, error)) {
        return false;
    } else if (view.lists_processes || watch->profile->ended.how == ENDED_RUNNING) {
        return true; /* The user quit. Otherwise the last frame stays in view. */
    }
    print_plainly(watch, view.order);
    return true;
}

static int run_top(const struct invocation *invocation)
{
    const struct top_options *options = invocation->options;
    struct error error;
    pid_t pid = 0;
    if (invocation->operand_count > 0 && !live_parse_pid(invocation->operands[0], &pid, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct watch watch = {
        .target = live_target_open(pid, &error),
        .symbolizer = symbolizer_new(&(struct symbolizer_options){
            .debug_dirs = options->debug_dirs.items, .debug_dir_count = options->debug_dirs.count}),
        .selectors = &options->selectors,
    };
    bool shown = watch.target && show(&watch, options, &error);
    if (!shown)
        error_print(&error);
    watch_clear(&watch);
    process_list_close(&watch.process_list);
    symbolizer_free(watch.symbolizer);
    live_target_close(watch.target);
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
