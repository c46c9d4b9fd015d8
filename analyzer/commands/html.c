/* massline html: the profile as one page that works offline. */
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/commands/command.h"
#include "analyzer/html/page.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/subject.h"

struct html_options {
    const char *output, *baseline;
    bool whole_run;
    struct selectors selectors;
};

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

/* A Massif file with no tree at all still has a timeline to show, so only what was asked for must
 * be there. */
static bool has_selection(const struct subject *subject, struct error *error)
{
    const struct selectors *selectors = subject->blame->selectors;
    struct weights weights;
    if (selectors->metric == METRIC_DEFAULT && selectors->snapshot == NOT_GIVEN)
        return true;
    if (!weights_select(&weights, subject->blame, error))
        return error_name_file(error, subject->path);
    weights_free(&weights);
    return true;
}

static bool save_page(struct subject subjects[SIDES], const char *path, struct error *error)
{
    const struct subject *baseline = &subjects[SIDE_OLD];
    const struct subject *subject = &subjects[SIDE_NEW];
    subjects_spell_alike(subjects);
    larger_process_notice(subject->profile, subject->path);
    bool focus_in_baseline = baseline->blame && !baseline->blame->unmatched_focus;
    struct output output;
    if (!(focus_in_baseline || blame_check_focus(subject->blame, error)) ||
        !has_selection(subject, error) || !output_open(&output, path, error))
        return false;
    page_write(
        &(struct page_request){{baseline->blame, subject->blame}, {baseline->path, subject->path}},
        output.stream);
    return output_close(&output, error);
}

static bool save_profile(const struct html_options *options, const char *input, struct error *error)
{
    struct subject subjects[SIDES] = {0};
    const struct selectors *selectors = &options->selectors;
    bool saved = (!options->baseline ||
                  subject_open(&subjects[SIDE_OLD], options->baseline, selectors, error)) &&
                 subject_open(&subjects[SIDE_NEW], input, selectors, error) &&
                 save_page(subjects, options->output, error);
    subject_close(&subjects[SIDE_OLD]);
    subject_close(&subjects[SIDE_NEW]);
    return saved;
}

static bool save_run(const struct html_options *options, char *const *inputs, struct error *error)
{
    struct run_files files;
    struct output output;
    bool saved = run_files_open(&files, inputs, options->whole_run, error);
    for (size_t i = 0; saved && i < files.files.count; i++)
        saved = output_spares_input(options->output, files.files.items[i].path, error);
    saved = saved && output_open(&output, options->output, error);
    if (saved) {
        page_write_run(&files, &options->selectors, output.stream);
        saved = output_close(&output, error);
    }
    run_files_close(&files);
    return saved;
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
    bool saved = shows_run(options, inputs) ? save_run(options, inputs, &error)
                                            : save_profile(options, inputs[0], &error);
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
