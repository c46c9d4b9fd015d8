/* massline html: the profile as one page that works offline. */
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/html/page.h"

static const struct option_spec specs[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct html_options, output), "OUT",
     "write the page here [standard output, unless that is a terminal]", 0, 0},
    {"baseline", 0, OPTION_TEXT, offsetof(struct html_options, baseline), "OLD",
     "show what changed since this profile", 0, 0},
    {"whole-run", 0, OPTION_FLAG, offsetof(struct html_options, whole_run), NULL,
     "show all the run's processes on one clock, as several files do", 0, 0},
    {0},
};

static bool shows_run(const struct html_options *options, char *const *inputs)
{
    return options->whole_run || inputs[1];
}

static bool check_usage(const struct html_options *options, char *const *inputs,
                        struct error *error)
{
    if (!options->output && isatty(STDOUT_FILENO))
        return error_set(error, "the page needs a file to go to, as in '-o profile.html'");
    for (char *const *input = inputs; *input; input++)
        if (!output_spares_input(options->output, *input, error))
            return false;
    if (shows_run(options, inputs))
        return options->baseline
                   ? error_set(error, "--baseline compares one process with one other")
                   : selectors_suit_whole_run(&options->selectors, error);
    return (!options->baseline || output_spares_input(options->output, options->baseline, error)) &&
           selectors_check(&options->selectors, error);
}

static int run_html(const struct invocation *invocation)
{
    const struct html_options *options = invocation->options;
    char *const *inputs = invocation->operands;
    struct error error;
    if (!check_usage(options, inputs, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    bool saved = shows_run(options, inputs) ? page_save_run(options, inputs, &error)
                                            : page_save(options, inputs[0], &error);
    if (!saved)
        error_print(&error);
    return saved ? STATUS_OK : STATUS_FAILED;
}

const struct command html_command = {
    .name = "html",
    .summary = "write one offline page with a timeline, a flame graph and a table",
    .example = "massline html massline.1234.json -o profile.html\n"
               "massline html --baseline=before.json after.json -o change.html",
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = -1,
    .groups =
        (const struct option_group[]){
            {specs, 0},
            {metric_option_specs, offsetof(struct html_options, selectors)},
            {blame_option_specs, offsetof(struct html_options, selectors)},
            {0},
        },
    .defaults = &(const struct html_options){.selectors = SELECTORS_DEFAULTS},
    .options_size = sizeof(struct html_options),
    .run = run_html,
};
