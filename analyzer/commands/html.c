/* massline html: the profile as one page that works offline. */
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/commands/subject.h"
#include "analyzer/html/page.h"
#include "analyzer/render/notices.h"

struct html_options {
    const char *output;
    struct selectors selectors;
};

static const struct option_spec specs[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct html_options, output), "OUT",
     "write the page here [standard output, unless that is a terminal]", 0, 0},
    {0},
};

static bool check_usage(const struct html_options *options, const char *input, struct error *error)
{
    if (!options->output && isatty(STDOUT_FILENO))
        return error_set(error, "the page needs a file to go to, as in '-o profile.html'");
    return output_spares_input(options->output, input, error) &&
           selectors_check(&options->selectors, error);
}

/* A Massif file with no tree at all still has a timeline to show. */
static bool select_first(struct weights *first, const struct blame *blame, struct error *error)
{
    if (weights_select(first, blame, error))
        return true;
    if (blame->selectors->metric != METRIC_DEFAULT || blame->selectors->snapshot != NOT_GIVEN)
        return false;
    *first =
        weights_adopt(blame, METRIC_LIVE, xcalloc(blame->profile->sites.count, sizeof(int64_t)));
    first->snapshot = (int64_t)profile_peak_snapshot(blame->profile);
    return true;
}

static bool save_page(const struct subject *subject, const char *path, struct error *error)
{
    const struct blame *blame = subject->blame;
    larger_process_notice(subject->profile, subject->path);
    struct weights first = {0};
    struct output output;
    bool saved = blame_check_focus(blame, error) && select_first(&first, blame, error) &&
                 output_open(&output, path, error);
    if (saved) {
        page_write(blame, &first, output.stream);
        saved = output_close(&output, error);
    }
    weights_free(&first);
    return saved;
}

static int run_html(const struct invocation *invocation)
{
    const struct html_options *options = invocation->options;
    struct error error;
    if (!check_usage(options, invocation->operands[0], &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct subject subject;
    bool saved = subject_open(&subject, invocation->operands[0], &options->selectors, &error) &&
                 save_page(&subject, options->output, &error);
    if (!saved)
        error_print(&error);
    subject_close(&subject);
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
