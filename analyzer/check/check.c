#include <math.h>

#include "analyzer/check/estimates.h"
#include "analyzer/check/whole_run.h"
#include "analyzer/commands/command.h"
#include "analyzer/compare/print.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/leaks/words.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/whole_run/print.h"
#include "common/run_options.h"

enum budget_kind {
    BUDGET_PEAK,
    BUDGET_LIVE,
    BUDGET_ALLOCATIONS,
    BUDGET_LOST,
    BUDGET_RSS,
    BUDGET_KINDS
};
enum { USUAL_TOP = 5 };

struct check_options {
    int64_t limits[BUDGET_KINDS];
    double growth_percents[BUDGET_KINDS];
    const char *baseline;
    struct option_list suppressions;
    bool whole_run, require_clean_exit, json;
    struct selectors selectors;
};

#define FIELD(name) offsetof(struct check_options, name)

/* The first rows are in the order of the budgets. */
static const struct option_spec specs[] = {
    {"max-peak", 0, OPTION_SIZE, FIELD(limits[BUDGET_PEAK]), "SIZE",
     "fail if the peak is above SIZE, such as 64MiB", 0, 0},
    {"max-live", 0, OPTION_SIZE, FIELD(limits[BUDGET_LIVE]), "SIZE",
     "fail if more than SIZE is live at exit", 0, 0},
    {"max-allocations", 0, OPTION_INTEGER, FIELD(limits[BUDGET_ALLOCATIONS]), "N",
     "fail if there are more than N allocations", 0, 0},
    {"max-lost", 0, OPTION_SIZE, FIELD(limits[BUDGET_LOST]), "SIZE",
     "fail if more than SIZE is lost; with --baseline, more than in that", 0, 0},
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
    {"json", 0, OPTION_FLAG, FIELD(json), NULL, "write JSON, for scripts", 0, 0},
    {0},
};

static const struct option_group groups[] = {
    {specs, 0},
    {top_option_specs, FIELD(selectors)},
    {blame_option_specs, FIELD(selectors)},
    {0},
};

static const struct check_options defaults = {
    .limits = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN},
    .growth_percents = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN},
    .selectors = SELECTORS_DEFAULTS,
};

static const enum metric budget_metrics[BUDGET_RSS] = {METRIC_PEAK, METRIC_LIVE, METRIC_CALLS,
                                                       METRIC_LOST};

struct check {
    const struct check_options *options;
    struct subject subjects[SIDES]; /* The baseline, and the profile to judge. */
    struct run_files runs[SIDES];   /* In their call site, with --whole-run. */
    struct checked checked[SIDES];
    struct weights weights[BUDGET_KINDS][SIDES]; /* Without values if only the total is known. */
    struct terminal terminal;
    struct json_object *verdicts; /* NULL for text. */
    bool failed, undecided;
};

/* By more than the 1% to which Valgrind takes its own peak. */
static bool peak_is_far_from_a_tree(const struct profile *profile)
{
    size_t peak = profile_peak_snapshot(profile);
    int64_t bytes = profile->snapshots.items[peak].heap_bytes;
    return bytes - profile->snapshots.items[profile_nearest_tree(profile, peak)].heap_bytes >
           bytes / 100;
}

static enum holding_kind holding_kind_of(enum budget_kind kind)
{
    return kind == BUDGET_RSS ? HELD_RESIDENT : HELD_HEAP;
}

/* No function can be blamed for resident memory, or for a whole run. */
static bool weigh_total(struct check *check, enum budget_kind kind, enum side side,
                        struct error *error)
{
    const struct whole_run *run = check->runs[side].run;
    int64_t total = run ? whole_run_peak_bytes(run, holding_kind_of(kind))
                        : check->subjects[side].profile->peak_rss_bytes;
    check->weights[kind][side] = (struct weights){.metric = METRIC_DEFAULT,
                                                  .snapshot = NOT_GIVEN,
                                                  .unit = UNIT_BYTES,
                                                  .total = total,
                                                  .margin = UNMEASURED};
    if (run && run->sampled && kind != BUDGET_RSS)
        return error_set(error,
                         "the run of %s was sampled, so its total heap cannot be checked; check "
                         "one process, or --max-rss",
                         check->checked[side].path);
    return kind != BUDGET_RSS || total > 0 ||
           error_set(error, "%s does not record RSS", check->checked[side].path);
}

/* A Massif file knows its totals even at snapshots that have no tree. */
static bool weigh(struct check *check, enum budget_kind kind, enum side side, struct error *error)
{
    if (kind == BUDGET_RSS || check->options->whole_run)
        return weigh_total(check, kind, side, error);
    const struct subject *subject = &check->subjects[side];
    const struct profile *profile = subject->profile;
    struct weights *weights = &check->weights[kind][side];
    if (kind == BUDGET_PEAK && subject->blame->filtered && peak_is_far_from_a_tree(profile))
        return error_set(error,
                         "%s: the peak has no tree, so --focus and --hide cannot select from it",
                         subject->path);
    if (weights_of_metric(weights, subject->blame, budget_metrics[kind], error)) {
        if (kind == BUDGET_ALLOCATIONS && !subject->blame->filtered) {
            weights->total = profile_total(profile, MEASURE_ALLOCATIONS);
            weights->margin = UNMEASURED;
        }
        return true;
    }
    if (kind == BUDGET_ALLOCATIONS || kind == BUDGET_LOST || subject->blame->filtered)
        return error_name_file(error, subject->path);
    size_t snapshot =
        kind == BUDGET_PEAK ? profile_peak_snapshot(profile) : profile->snapshots.count - 1;
    *weights = (struct weights){.metric = budget_metrics[kind],
                                .snapshot = NOT_GIVEN,
                                .unit = UNIT_BYTES,
                                .total = profile->snapshots.items[snapshot].heap_bytes,
                                .margin = UNMEASURED};
    double interval = (double)profile->sampling.interval_bytes;
    if (profile_is_sampled(profile))
        weights->margin = estimate_margin((double)weights->total * interval, interval);
    return true;
}

static bool is_wanted(const struct check_options *options, enum budget_kind kind)
{
    return options->limits[kind] != NOT_GIVEN || options->growth_percents[kind] >= 0;
}

static bool limits_new_losses(const struct check_options *options)
{
    return options->baseline && options->limits[BUDGET_LOST] != NOT_GIVEN;
}

static bool open_side(struct check *check, enum side side, char *const *paths, struct error *error)
{
    const char *path = paths[0];
    struct checked *checked = &check->checked[side];
    if (check->options->whole_run
            ? !checked_open_run(checked, &check->runs[side], paths, error)
            : !checked_open(checked, &check->subjects[side], path, &check->options->selectors,
                            is_wanted(check->options, BUDGET_LOST), error))
        return false;
    struct profile *profile = check->subjects[side].profile;
    if (!profile_suppress_by_files(profile, &check->options->suppressions, NULL, error))
        return false;
    char *hidden = side == SIDE_NEW && profile && profile->inspection
                       ? suppressions_text(profile->inspection)
                       : NULL;
    if (hidden)
        array_push(&checked->notes, reconcat(hidden, "suppressions: ", hidden, NULL));
    if (!check->options->require_clean_exit)
        return true;
    if (checked->unclean)
        return error_set(error, "--require-clean-exit: %s", checked->unclean);
    return side == SIDE_OLD || !checked->subject ||
           profile_tells_ending(checked->subject->profile) ||
           error_set(error, "--require-clean-exit: %s does not say how the program ended", path);
}

static bool weigh_sides(struct check *check, struct error *error)
{
    subjects_spell_alike(check->subjects);
    if (!check->options->whole_run && !blame_check_focus(check->subjects[SIDE_NEW].blame, error))
        return false;
    for (enum budget_kind kind = 0; kind < BUDGET_KINDS; kind++) {
        bool grows = check->options->growth_percents[kind] >= 0 ||
                     (kind == BUDGET_LOST && limits_new_losses(check->options));
        bool wanted = grows || check->options->limits[kind] != NOT_GIVEN;
        if ((wanted && !weigh(check, kind, SIDE_NEW, error)) ||
            (grows && !weigh(check, kind, SIDE_OLD, error)))
            return false;
    }
    const struct whole_run *old = check->runs[SIDE_OLD].run;
    return !old || check->options->growth_percents[BUDGET_RSS] < 0 ||
           whole_run_was_watched(old) == whole_run_was_watched(check->runs[SIDE_NEW].run) ||
           error_set(error, "one run has PSS and the other only RSS, which cannot be compared");
}

/* Exact, since two figures that differ may round alike. The caller frees it. */
static char *exact_text(enum unit unit, int64_t value)
{
    if (unit == UNIT_COUNT || value < 1024)
        return xstrdup(text_value(unit, value).text);
    return xasprintf("%s (%s bytes)", text_bytes(value).text, text_count(value).text);
}

static void qualify_pass(struct check *check, const char *option, enum budget_kind kind,
                         int64_t limit)
{
    const struct weights *weights = &check->weights[kind][SIDE_NEW];
    if (check->options->whole_run)
        checked_qualify_run(&check->checked[SIDE_NEW], check->runs[SIDE_NEW].run,
                            holding_kind_of(kind), limit);
    int64_t shortfall = weights->metric == METRIC_PEAK && weights->margin == UNMEASURED
                            ? check->subjects[SIDE_NEW].profile->peak_shortfall_bytes
                            : 0;
    if (shortfall > limit - weights->total)
        array_push(&check->checked[SIDE_NEW].notes,
                   xasprintf("the true peak may be up to %s higher, and so over --%s",
                             text_bytes(shortfall).text, option));
}

struct limit {
    const char *option, *origin;
    int64_t value;
    int64_t margin; /* UNMEASURED unless it is drawn from an estimate. */
};

/* Returns true if it failed. `json` gets the verdict's object, if that is wanted. */
static bool give_verdict(struct check *check, enum budget_kind kind, struct limit limit,
                         struct json_object **json)
{
    static const struct {
        const char *word, *relation;
    } words[] = {[VERDICT_PASS] = {"ok", "within"},
                 [VERDICT_FAIL] = {"FAIL", "over"},
                 [VERDICT_OPEN] = {"open", "too near to"}};
    const struct weights *weights = &check->weights[kind][SIDE_NEW];
    enum verdict_kind outcome = weigh_against_limit(&check->checked[SIDE_NEW], check->subjects,
                                                    weights, limit.value, limit.margin);
    check->failed |= outcome == VERDICT_FAIL;
    check->undecided |= outcome == VERDICT_OPEN;
    if (outcome == VERDICT_PASS)
        qualify_pass(check, limit.option, kind, limit.value);
    *json = check->verdicts ? put_object(check->verdicts, NULL) : NULL;
    if (*json) {
        put_text(*json, "option", limit.option);
        put_flag(*json, "passed", outcome == VERDICT_PASS);
        put_flag(*json, "decided", outcome != VERDICT_OPEN);
        put_number(*json, "value", weights->total);
        put_figure(*json, "margin", weights->margin);
        put_number(*json, "limit", limit.value);
        return outcome == VERDICT_FAIL;
    }
    char *value = exact_text(weights->unit, weights->total);
    char *allowed = exact_text(weights->unit, limit.value);
    terminal_print(&check->terminal, outcome == VERDICT_PASS ? STYLE_GOOD : STYLE_ALERT, "%-6s",
                   words[outcome].word);
    terminal_paragraph(&check->terminal, STYLE_PLAIN, "--%s: %s%s is %s the limit of %s%s",
                       limit.option, value, text_margin(weights->unit, weights->margin).text,
                       words[outcome].relation, allowed, limit.origin);
    free(value);
    free(allowed);
    return outcome == VERDICT_FAIL;
}

static void name_holders(struct check *check, enum budget_kind kind, struct json_object *verdict)
{
    const struct weights *weights = &check->weights[kind][SIDE_NEW];
    const struct whole_run *run = check->runs[SIDE_NEW].run;
    const struct blame *blame = check->subjects[SIDE_NEW].blame;
    size_t limit = selectors_limit(&check->options->selectors, USUAL_TOP);
    if (run && verdict)
        put_holders(put_object(verdict, "at_peak"), run, holding_kind_of(kind));
    else if (run)
        holders_print(&check->terminal, run, holding_kind_of(kind), limit);
    if (!weights->values)
        return;
    struct ranking ranking = ranking_build(blame, weights, limit);
    if (verdict)
        put_ranking(verdict, blame, &ranking);
    else
        ranking_print(&check->terminal, blame, weights, &ranking, limit);
    ranking_free(&ranking);
}

static void judge_limit(struct check *check, enum budget_kind kind)
{
    struct json_object *verdict;
    if (give_verdict(check, kind,
                     (struct limit){specs[kind].name, "", check->options->limits[kind], UNMEASURED},
                     &verdict))
        name_holders(check, kind, verdict);
}

static int64_t grown_by(int64_t baseline, double percent)
{
    /* The nudge makes up for percentages such as 0.1 that binary cannot hold. */
    long double allowance = floorl((long double)baseline * percent / 100 * (1 + 1e-15L));
    return allowance < (long double)(INT64_MAX - baseline) ? baseline + (int64_t)allowance
                                                           : INT64_MAX;
}

static void judge_against_baseline(struct check *check, enum budget_kind kind, struct limit limit)
{
    const struct weights *weights = check->weights[kind];
    struct json_object *verdict;
    if (!give_verdict(check, kind, limit, &verdict))
        return;
    if (!weights[SIDE_OLD].values || !weights[SIDE_NEW].values) {
        name_holders(check, kind, verdict);
        return;
    }
    const struct blame *blames[] = {check->subjects[SIDE_OLD].blame,
                                    check->subjects[SIDE_NEW].blame};
    size_t top = selectors_limit(&check->options->selectors, USUAL_TOP);
    struct comparison comparison = comparison_build(blames, weights);
    if (verdict)
        put_comparison(verdict, &comparison, top);
    else
        comparison_print(&check->terminal, &comparison, top, true);
    comparison_free(&comparison);
}

static void judge_growth(struct check *check, enum budget_kind kind)
{
    const struct weights *old = &check->weights[kind][SIDE_OLD];
    double percent = check->options->growth_percents[kind];
    char *origin = xasprintf(", which is %g%% above the baseline's %s", percent,
                             text_value(old->unit, old->total).text);
    judge_against_baseline(
        check, kind,
        (struct limit){specs[BUDGET_KINDS + kind].name, origin, grown_by(old->total, percent),
                       old->margin == UNMEASURED ? old->margin : grown_by(old->margin, percent)});
    free(origin);
}

static void judge_new_losses(struct check *check)
{
    int64_t old = check->weights[BUDGET_LOST][SIDE_OLD].total,
            more = check->options->limits[BUDGET_LOST];
    char *origin = xasprintf(", which is %s above the baseline's %s", text_bytes(more).text,
                             text_bytes(old).text);
    judge_against_baseline(check, BUDGET_LOST,
                           (struct limit){specs[BUDGET_LOST].name, origin,
                                          more < INT64_MAX - old ? old + more : INT64_MAX,
                                          UNMEASURED});
    free(origin);
}

static void give_notes(struct check *check, struct json_object *array)
{
    for (int side = SIDES; side-- > 0;) {
        for (size_t i = 0; i < check->checked[side].notes.count; i++) {
            char *note = concat(side == SIDE_OLD ? "baseline: " : "",
                                check->checked[side].notes.items[i], NULL);
            if (array) {
                put_text(array, NULL, note);
                notice("%s", note);
            } else {
                terminal_print(&check->terminal, STYLE_ALERT, "%-6s", "note");
                terminal_paragraph(&check->terminal, STYLE_PLAIN, "%s", note);
            }
            free(note);
        }
    }
}

static void judge(struct check *check)
{
    const struct check_options *options = check->options;
    struct json_object *root = options->json ? json_object_new_object() : NULL;
    if (root) {
        put_profile(root,
                    options->whole_run ? check->runs[SIDE_NEW].first
                                       : check->subjects[SIDE_NEW].profile,
                    check->checked[SIDE_NEW].path);
        check->verdicts = put_array(root, "checks");
    }
    for (enum budget_kind kind = 0; kind < BUDGET_KINDS; kind++) {
        if (kind == BUDGET_LOST && limits_new_losses(options))
            judge_new_losses(check);
        else if (options->limits[kind] != NOT_GIVEN)
            judge_limit(check, kind);
        if (options->growth_percents[kind] >= 0)
            judge_growth(check, kind);
    }
    give_notes(check, root ? put_array(root, "notes") : NULL);
    if (root) {
        put_flag(root, "passed", !check->failed && !check->undecided);
        print_json(root);
    }
}

static bool check_usage(const struct check_options *options, int file_count, struct error *error)
{
    const struct selectors *selectors = &options->selectors;
    if (file_count > 1 && (!options->whole_run || options->baseline))
        return error_set(error,
                         "check takes one FILE; several need --whole-run, and no --baseline");
    if (is_wanted(options, BUDGET_RSS) && selectors->focus.count + selectors->hide.count > 0)
        return error_set(error, "--focus and --hide cannot select from RSS");
    if (options->whole_run && (is_wanted(options, BUDGET_LIVE) || is_wanted(options, BUDGET_LOST) ||
                               is_wanted(options, BUDGET_ALLOCATIONS)))
        return error_set(error, "--whole-run goes with --max-peak, --max-rss and their growth");
    if (options->whole_run && !selectors_suit_whole_run(selectors, error))
        return false;
    bool any_limit = false;
    bool any_growth = false;
    for (int kind = 0; kind < BUDGET_KINDS; kind++) {
        any_limit |= options->limits[kind] != NOT_GIVEN;
        any_growth |= options->growth_percents[kind] >= 0;
    }
    if (any_growth && !options->baseline)
        return error_set(error, "a limit on growth needs --baseline=FILE");
    if (options->baseline && !any_growth && !limits_new_losses(options))
        return error_set(error,
                         "--baseline needs a limit on growth, such as --max-peak-growth=5%%");
    return any_limit || any_growth ||
           error_set(error, "check needs a limit, such as --max-peak=64MiB");
}

static int run_check(const struct invocation *invocation)
{
    const struct check_options *options = invocation->options;
    struct check check = {.options = options, .terminal = terminal_open(stdout)};
    char *baseline[] = {(char *)options->baseline, NULL};
    struct error error;
    check.terminal.uncut = !options->selectors.short_names;
    bool ready = check_usage(options, invocation->operand_count, &error) &&
                 open_side(&check, SIDE_NEW, invocation->operands, &error) &&
                 (!options->baseline || open_side(&check, SIDE_OLD, baseline, &error)) &&
                 weigh_sides(&check, &error);
    if (ready)
        judge(&check);
    else
        error_print(&error);
    for (int side = 0; side < SIDES; side++) {
        for (int kind = 0; kind < BUDGET_KINDS; kind++)
            weights_free(&check.weights[kind][side]);
        subject_close(&check.subjects[side]);
        run_files_close(&check.runs[side]);
        checked_close(&check.checked[side]);
    }
    if (!ready)
        return STATUS_USAGE;
    return check.failed ? STATUS_FAILED : check.undecided ? STATUS_USAGE : STATUS_OK;
}

const struct command check_command = {
    .name = "check",
    .summary = "hold a profile to a budget, for CI: status 0 within it, 1 over it, 2 on any error",
    .example = "massline check new.json --max-peak=64MiB\n"
               "massline check new.json --baseline=old.json --max-peak-growth=5%",
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = -1,
    .judges = true,
    .groups = groups,
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .run = run_check,
};
