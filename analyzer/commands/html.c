/* massline html: the profile as one page that works offline. */
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/formats/files.h"
#include "analyzer/html/page.h"

struct html_options {
    const char *output;
    struct selectors selectors;
};

static const struct option_spec specs[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct html_options, output), "OUT",
     "write the page here [standard output, unless that is a terminal]", 0, 0},
    {0},
};

static bool check_output(const char *output, const char *input, struct error *error)
{
    struct stat out;
    struct stat in;
    if (!output && isatty(STDOUT_FILENO))
        error_set(error, "the page needs a file to go to");
    else if (output && stat(output, &out) == 0 && stat(input, &in) == 0 &&
             out.st_dev == in.st_dev && out.st_ino == in.st_ino)
        error_set(error, "the page would overwrite the profile '%s'", input);
    else
        return true;
    error->hint = "name the page with -o, as in '-o profile.html'";
    return false;
}

static bool save_page(const struct profile *profile, const struct html_options *options,
                      struct error *error)
{
    struct blame *blame = blame_new(profile, &options->selectors);
    struct weights first = {0};
    struct output output;
    bool saved = blame_check_focus(blame, error) && weights_select(&first, blame, error) &&
                 output_open(&output, options->output, error);
    if (saved) {
        page_write(blame, &first, output.stream);
        saved = output_close(&output, error);
    }
    weights_free(&first);
    blame_free(blame);
    return saved;
}

static int run_html(const struct invocation *invocation)
{
    const struct html_options *options = invocation->options;
    struct error error;
    if (!check_output(options->output, invocation->operands[0], &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct profile *profile = profile_load(invocation->operands[0], &error);
    bool saved = profile && save_page(profile, options, &error);
    if (!saved)
        error_print(&error);
    profile_free(profile);
    return saved ? STATUS_OK : STATUS_FAILED;
}

const struct command html_command = {
    .name = "html",
    .summary = "write one offline page with a timeline, a flame graph and a table",
    .example = "massline html massline.1234.json -o profile.html",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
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
