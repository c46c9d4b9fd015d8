#include "analyzer/check/check.h"
#include "analyzer/commands/command.h"
#include "analyzer/render/markdown.h"
#include "analyzer/whole_run/files.h"
#include "common/run_options.h"

#define FIELD(name) offsetof(struct check_options, name)

static const struct option_spec specs[] = {
    {"max-peak", 0, OPTION_SIZE, FIELD(limits[BUDGET_PEAK]), "SIZE",
     "fail if the peak is above SIZE, such as 64MiB; of a region, what one visit added", 0, 0},
    {"max-live", 0, OPTION_SIZE, FIELD(limits[BUDGET_LIVE]), "SIZE",
     "fail if more than SIZE is live at exit", 0, 0},
    {"max-allocations", 0, OPTION_INTEGER, FIELD(limits[BUDGET_ALLOCATIONS]), "N",
     "fail if there are more than N allocations", 0, 0},
    {"max-frees", 0, OPTION_INTEGER, FIELD(limits[BUDGET_FREES]), "N",
     "with --focus=region:NAME, fail if more than N frees were made inside it", 0, 0},
    {"max-mappings", 0, OPTION_INTEGER, FIELD(limits[BUDGET_MAPPINGS]), "N",
     "likewise for the program's own calls to mmap and its kin", 0, 0},
    {"max-lost", 0, OPTION_SIZE, FIELD(limits[BUDGET_LOST]), "SIZE",
     "fail if the run lost more than SIZE; with --baseline, more than in that", 0, 0},
    {"max-rss", 0, OPTION_SIZE, FIELD(limits[BUDGET_RSS]), "SIZE",
     "fail if the peak of resident memory is above SIZE", 0, 0},
    {"max-peak-growth", 0, OPTION_PERCENT, FIELD(growth_percents[BUDGET_PEAK]), "PERCENT",
     "fail if the peak is more than this above the baseline's", 0, 0},
    {"max-live-growth", 0, OPTION_PERCENT, FIELD(growth_percents[BUDGET_LIVE]), "PERCENT",
     "likewise for the bytes live at exit", 0, 0},
    {"max-allocations-growth", 0, OPTION_PERCENT, FIELD(growth_percents[BUDGET_ALLOCATIONS]),
     "PERCENT", "likewise for the number of allocations", 0, 0},
    {"max-lost-growth", 0, OPTION_PERCENT, FIELD(growth_percents[BUDGET_LOST]), "PERCENT",
     "likewise for the bytes lost", 0, 0},
    {"max-rss-growth", 0, OPTION_PERCENT, FIELD(growth_percents[BUDGET_RSS]), "PERCENT",
     "likewise for the peak of resident memory", 0, 0},
    {"whole-run", 0, OPTION_FLAG, FIELD(whole_run), NULL,
     "judge the highest total of all the run's processes; takes several files, such as ranks'", 0,
     0},
    {"baseline", 0, OPTION_TEXT, FIELD(baseline), "FILE", "the profile to measure growth against",
     0, 0},
    SUPPRESSIONS_SPEC(FIELD(suppressions)),
    {"require-clean-exit", 0, OPTION_FLAG, FIELD(require_clean_exit), NULL,
     "give status 2 unless the program exited with status 0", 0, 0},
    {"by", 0, OPTION_CHOICE, FIELD(by), GROUPING_CHOICES,
     "what the rows under a failed budget are; region holds each to its own baseline [function]", 0,
     0},
    {"json", 0, OPTION_FLAG, FIELD(json), NULL, "write JSON, for scripts", 0, 0},
    MARKDOWN_SPEC(FIELD(markdown)),
    {0},
};

static const struct option_group groups[] = {
    {specs, 0},
    {top_option_specs, FIELD(selectors)},
    {blame_option_specs, FIELD(selectors)},
    {0},
};

static const struct check_options defaults = {
    .limits = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN},
    .growth_percents = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN,
                        NOT_GIVEN},
    .selectors = SELECTORS_DEFAULTS,
};

static bool check_usage(const struct check_options *options, int file_count, struct error *error)
{
    const struct selectors *selectors = &options->selectors;
    if (options->json && options->markdown)
        return error_set(error, "--json and --markdown do not go together");
    if (file_count > 1 && (!options->whole_run || options->baseline))
        return error_set(error,
                         "check takes one FILE; several need --whole-run, and no --baseline");
    if (check_wants(options, BUDGET_RSS) && selectors->focus.count + selectors->hide.count > 0)
        return error_set(error, "--focus and --hide cannot select from RSS");
    if (options->whole_run &&
        (check_wants(options, BUDGET_LIVE) || check_wants(options, BUDGET_LOST) ||
         check_wants(options, BUDGET_ALLOCATIONS) || check_wants(options, BUDGET_FREES) ||
         check_wants(options, BUDGET_MAPPINGS)))
        return error_set(error, "--whole-run goes with --max-peak, --max-rss and their growth");
    if (options->whole_run && !selectors_suit_whole_run(selectors, error))
        return false;
    if (options->whole_run && options->by != BY_FUNCTION)
        return error_set(error, "--whole-run lists processes, so it takes no --by");
    bool any_limit = false;
    bool any_growth = false;
    for (int kind = 0; kind < BUDGET_KINDS; kind++) {
        any_limit |= options->limits[kind] != NOT_GIVEN;
        any_growth |= options->growth_percents[kind] >= 0;
    }
    if (any_growth && !options->baseline)
        return error_set(error, "a limit on growth needs --baseline=FILE");
    if (options->baseline && !any_growth && !check_limits_new_losses(options))
        return error_set(error,
                         "--baseline needs a limit on growth, such as --max-peak-growth=5%%");
    return any_limit || any_growth ||
           error_set(error, "check needs a limit, such as --max-peak=64MiB");
}

/* With no limit on growth, --by=region holds each region to just its earlier figures. */
static void settle_growth(struct check_options *options)
{
    if (!check_is_by_region(options, BUDGET_PEAK) || check_limits_new_losses(options))
        return;
    for (int kind = 0; kind < BUDGET_KINDS; kind++)
        if (options->growth_percents[kind] >= 0)
            return;
    options->growth_percents[BUDGET_PEAK] = options->growth_percents[BUDGET_ALLOCATIONS] = 0;
}

static int run_check(const struct invocation *invocation)
{
    struct error error;
    settle_growth(invocation->options);
    if (check_usage(invocation->options, invocation->operand_count, &error))
        return check_files(invocation->options, invocation->operands);
    error_print(&error);
    return STATUS_USAGE;
}

const struct command check_command = {
    .name = "check",
    .summary = "hold a profile to a budget, for CI: status 0 within it, 1 over it, 2 if undecided",
    .example = "massline check new.json --max-peak=64MiB\n"
               "massline check new.json --baseline=old.json --max-peak-growth=5%\n"
               "massline check new.json --focus=region:step --max-allocations=0 --max-frees=0",
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = -1,
    .judges = true,
    .groups = groups,
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .run = run_check,
};
