#include "analyzer/report/report.h"
#include "analyzer/commands/command.h"
#include "analyzer/render/markdown.h"
#include "analyzer/whole_run/files.h"
#include "common/run_options.h"

#define FIELD(name) offsetof(struct report_options, name)

static const struct option_spec specs[] = {
    {"view", 0, OPTION_CHOICE, FIELD(view),
     "summary|flat|top-down|bottom-up|callers|sizes|snapshots|retainers|savings",
     "what to show [summary]", 0, 0},
    {"by", 0, OPTION_CHOICE, FIELD(by), GROUPING_CHOICES,
     "show the flat view, with these rows [function]", 0, 0},
    {"function", 0, OPTION_TEXT, FIELD(function), "NAME",
     "show the callers and callees of this function", 0, 0},
    {"threshold", 0, OPTION_PERCENT, FIELD(threshold_percent), "PERCENT",
     "prune smaller branches from a tree [0.5 if it is large, else 0]", 0, 100},
    {"whole-run", 0, OPTION_FLAG, FIELD(whole_run), NULL,
     "show all the run's processes on one clock, and their highest total", 0, 0},
    SUPPRESSIONS_SPEC(FIELD(suppressions)),
    {"json", 0, OPTION_FLAG, FIELD(json), NULL, "write JSON, for scripts", 0, 0},
    MARKDOWN_SPEC(FIELD(markdown)),
    {0},
};

static const struct option_group groups[] = {
    {specs, 0},
    {metric_option_specs, FIELD(selectors)},
    {top_option_specs, FIELD(selectors)},
    {blame_option_specs, FIELD(selectors)},
    {0},
};

static const struct report_options defaults = {.view = VIEW_NOT_GIVEN,
                                               .by = NOT_GIVEN,
                                               .threshold_percent = NOT_GIVEN,
                                               .selectors = SELECTORS_DEFAULTS};

static bool settle_view(struct report_options *options, int file_count, struct error *error)
{
    if (options->view == VIEW_NOT_GIVEN && options->function)
        options->view = VIEW_CALLERS;
    if (options->view == VIEW_NOT_GIVEN)
        options->view = options->by == NOT_GIVEN ? VIEW_SUMMARY : VIEW_FLAT;
    enum view view = options->view;
    if (options->json && options->markdown)
        return error_set(error, "--json and --markdown do not go together");
    if (options->markdown && options->selectors.top == NOT_GIVEN)
        options->selectors.top = MARKDOWN_TOP;
    if (options->by != NOT_GIVEN && view != VIEW_FLAT)
        return error_set(error, "--by goes only with --view=flat");
    if ((view == VIEW_CALLERS) != (options->function != NULL))
        return error_set(error, "--view=callers and --function=NAME go together");
    if (options->threshold_percent >= 0 && view != VIEW_TOP_DOWN && view != VIEW_BOTTOM_UP)
        return error_set(error, "--threshold goes only with --view=top-down or --view=bottom-up");
    if (options->whole_run && view != VIEW_SUMMARY)
        return error_set(error, "--whole-run has only one view");
    if (options->whole_run && !selectors_suit_whole_run(&options->selectors, error))
        return false;
    if (options->suppressions.count > 0 && (file_count > 1 || options->whole_run))
        return error_set(error, "--suppressions goes with one process's profile");
    if (file_count > 1 && view != VIEW_SUMMARY && view != VIEW_FLAT)
        return error_set(error, "that view takes one file; several merge only in --view=flat");
    return selectors_check(&options->selectors, error);
}

static int run_report(const struct invocation *invocation)
{
    struct report_options *options = invocation->options;
    struct error error;
    if (!settle_view(options, invocation->operand_count, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    return report_show(options, invocation->operands);
}

const struct command report_command = {
    .name = "report",
    .summary = "show who holds the peak, what grows, what was never freed, and who churns",
    .example = "massline report\n"
               "massline report massline.1234.json --metric=live --view=bottom-up\n"
               "massline report --whole-run",
    .operands = "[FILE...]",
    .max_operands = -1,
    .groups = groups,
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .run = run_report,
};
