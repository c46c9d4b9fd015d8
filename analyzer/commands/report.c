#include "analyzer/report/report.h"
#include "analyzer/commands/command.h"
#include "analyzer/formats/files.h"
#include "analyzer/launch/finish.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/view_json.h"
#include "analyzer/whole_run/files.h"
#include "common/run_options.h"

#define FIELD(name) offsetof(struct report_options, name)

static const struct option_spec specs[] = {
    {"view", 0, OPTION_CHOICE, FIELD(view),
     "summary|flat|top-down|bottom-up|callers|sizes|snapshots|retainers", "what to show [summary]",
     0, 0},
    {"by", 0, OPTION_CHOICE, FIELD(by), "function|line|file|library|thread|region",
     "show the flat view, with these rows [function]", 0, 0},
    {"function", 0, OPTION_TEXT, FIELD(function), "NAME",
     "show the callers and callees of this function", 0, 0},
    {"threshold", 0, OPTION_PERCENT, FIELD(threshold_percent), "PERCENT",
     "prune smaller branches from a tree [0.5 if it is large, else 0]", 0, 100},
    {"whole-run", 0, OPTION_FLAG, FIELD(whole_run), NULL,
     "show all the run's processes on one clock, and their highest total", 0, 0},
    SUPPRESSIONS_SPEC(FIELD(suppressions)),
    {"json", 0, OPTION_FLAG, FIELD(json), NULL, "write JSON, for scripts", 0, 0},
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

static bool (*const views[])(const struct report *, struct error *) = {
    [VIEW_SUMMARY] = report_summary,     [VIEW_FLAT] = report_flat,
    [VIEW_TOP_DOWN] = report_tree,       [VIEW_BOTTOM_UP] = report_tree,
    [VIEW_CALLERS] = report_callers,     [VIEW_SIZES] = report_sizes,
    [VIEW_SNAPSHOTS] = report_snapshots, [VIEW_RETAINERS] = report_retainers,
};

static bool settle_view(struct report_options *options, int file_count, struct error *error)
{
    if (options->view == VIEW_NOT_GIVEN && options->function)
        options->view = VIEW_CALLERS;
    if (options->view == VIEW_NOT_GIVEN)
        options->view = options->by == NOT_GIVEN ? VIEW_SUMMARY : VIEW_FLAT;
    enum view view = options->view;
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

static bool report_file(struct report *report, const char *path, struct error *error)
{
    struct profile *profile = profile_load(path, error);
    if (!profile ||
        !profile_suppress_by_files(profile, &report->options->suppressions, NULL, error)) {
        profile_free(profile);
        return false;
    }
    report->path = path;
    report->profile = profile;
    report->blame = blame_new(profile, &report->options->selectors);
    if (report->json) {
        larger_process_notice(profile, path);
        profile_notices(profile, path);
        put_profile(report->json, profile, path);
        put_failures(report);
    }
    bool shown =
        blame_check_focus(report->blame, error) && views[report->options->view](report, error);
    if (!shown)
        error_name_file(error, path);
    blame_free(report->blame);
    profile_free(profile);
    return shown;
}

static bool report_newest_run(struct report *report, struct error *error)
{
    recover_for_folder(".");
    int profile_count = 0;
    char *path = newest_run_foremost_profile(&profile_count, error);
    if (!path)
        return false;
    if (profile_count > 1 && !report->options->whole_run)
        notice("the newest run here has %d profiles, and %s matters most; --whole-run shows "
               "them together",
               profile_count, path);
    bool shown = report->options->whole_run
                     ? report_whole_run(report, (char *[]){path, NULL}, error)
                     : report_file(report, path, error);
    free(path);
    return shown;
}

static int run_report(const struct invocation *invocation)
{
    struct report_options *options = invocation->options;
    struct error error;
    if (!settle_view(options, invocation->operand_count, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct terminal terminal = terminal_open(stdout);
    terminal.uncut = !options->selectors.short_names;
    struct report report = {.options = options,
                            .terminal = &terminal,
                            .json = options->json ? json_object_new_object() : NULL};
    bool shown;
    if (invocation->operand_count == 0)
        shown = report_newest_run(&report, &error);
    else if (options->whole_run)
        shown = report_whole_run(&report, invocation->operands, &error);
    else if (invocation->operand_count == 1)
        shown = report_file(&report, invocation->operands[0], &error);
    else
        shown = report_processes(&report, invocation->operands, &error);
    if (!shown) {
        json_object_put(report.json);
        error_print(&error);
        return STATUS_FAILED;
    }
    if (report.json)
        print_json(report.json);
    return STATUS_OK;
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
