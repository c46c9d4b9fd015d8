#include "analyzer/check/check.h"

#include <math.h>
#include <string.h>

#include "analyzer/analysis/bounds.h"
#include "analyzer/analysis/resident.h"
#include "analyzer/base/error.h"
#include "analyzer/check/losses.h"
#include "analyzer/check/regions.h"
#include "analyzer/check/whole_run.h"
#include "analyzer/compare/print.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/leaks/words.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/markdown.h"
#include "analyzer/render/quantities.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/whole_run/print.h"

enum { USUAL_TOP = 5 };

static const struct {
    const char *option, *growth_option;
    enum metric metric;
} budgets[BUDGET_KINDS] = {
    [BUDGET_PEAK] = {"max-peak", "max-peak-growth", METRIC_PEAK},
    [BUDGET_LIVE] = {"max-live", "max-live-growth", METRIC_LIVE},
    [BUDGET_ALLOCATIONS] = {"max-allocations", "max-allocations-growth", METRIC_CALLS},
    [BUDGET_FREES] = {"max-frees", NULL, METRIC_CALLS},
    [BUDGET_MAPPINGS] = {"max-mappings", NULL, METRIC_CALLS},
    [BUDGET_LOST] = {"max-lost", "max-lost-growth", METRIC_LOST},
    [BUDGET_RSS] = {"max-rss", "max-rss-growth", METRIC_DEFAULT},
};

struct check {
    const struct check_options *options;
    struct subject subjects[SIDES]; /* The baseline, and the profile to judge. */
    struct run_files runs[SIDES];   /* In their place, with --whole-run. */
    struct checked checked[SIDES];
    struct losses losses[SIDES];
    struct measured measured[BUDGET_KINDS][SIDES];
    struct region_pairs regions; /* With --by=region and a baseline. */
    struct terminal terminal;
    struct json_object *verdicts; /* NULL for text. */
    bool failed, undecided;
};

static enum holding_kind holding_kind_of(enum budget_kind kind)
{
    return kind == BUDGET_RSS ? HELD_RESIDENT : HELD_HEAP;
}

static enum unit unit_of(enum budget_kind kind)
{
    return budgets[kind].metric == METRIC_CALLS ? UNIT_COUNT : UNIT_BYTES;
}

/* A Massif file knows its totals even at snapshots that have no tree. */
static struct weights weigh_without_tree(const struct profile *profile, enum metric metric)
{
    size_t snapshot =
        metric == METRIC_PEAK ? profile_peak_snapshot(profile) : profile->snapshots.count - 1;
    int64_t total = profile->snapshots.items[snapshot].heap_bytes;
    double interval = (double)profile->sampling.interval_bytes;
    return (struct weights){.metric = metric,
                            .snapshot = NOT_GIVEN,
                            .unit = UNIT_BYTES,
                            .total = total,
                            .margin = profile_is_sampled(profile)
                                          ? estimate_margin((double)total * interval, interval)
                                          : UNMEASURED};
}

static bool measure_heap(struct measured *measured, const struct subject *subject,
                         enum metric metric, struct error *error)
{
    const struct blame *blame = measured->blame = subject->blame;
    struct weights *weights = &measured->weights;
    if (metric == METRIC_PEAK && blame->filtered) {
        measured->figure = bounds_of_selected_peak(blame, weights);
        return true;
    }
    if (!weights_of_metric(weights, blame, metric, error)) {
        if (metric == METRIC_CALLS || blame->filtered)
            return error_name_file(error, subject->path);
        *weights = weigh_without_tree(subject->profile, metric);
    }
    if (metric == METRIC_CALLS && !blame->filtered) {
        weights->total = profile_total(subject->profile, MEASURE_ALLOCATIONS);
        weights->margin = UNMEASURED;
    }
    measured->figure = bounds_of_weights(blame, weights);
    return true;
}

static bool measure_losses(struct check *check, enum side side, struct error *error)
{
    struct measured *measured = &check->measured[BUDGET_LOST][side];
    struct losses *losses = &check->losses[side];
    const struct subject *given = checked_given(&check->checked[side]);
    if (!losses_add_up(losses, &check->checked[side], given, &check->options->suppressions, error))
        return false;
    measured->figure = losses->figure;
    measured->blame = losses->worst.blame ? losses->worst.blame : given->blame;
    if (measured->blame->profile->inspection)
        weights_of_metric(&measured->weights, measured->blame, METRIC_LOST, error);
    return true;
}

static bool grows_as_a_whole(const struct check_options *options, enum budget_kind kind)
{
    return options->growth_percents[kind] >= 0 && !check_is_by_region(options, kind);
}

/* A baseline that counts no visits can only be compared by its sites. */
static bool measure_regions(struct check *check, enum budget_kind kind, enum side side)
{
    const struct blame *blame = check->subjects[side].blame;
    bool is_compared = grows_as_a_whole(check->options, kind);
    return regions_are_chosen(check->subjects[SIDE_NEW].blame) &&
           (!is_compared || regions_are_chosen(check->subjects[SIDE_OLD].blame)) &&
           regions_measure(&check->measured[kind][side], blame, kind, is_compared);
}

static bool measure_process(struct check *check, enum budget_kind kind, enum side side,
                            struct error *error)
{
    const struct subject *subject = check->checked[side].subject;
    if (!subject->profile->settings.heap)
        return error_set(error, "%s was made with --heap=no, so it cannot be checked",
                         subject->path);
    if (measure_regions(check, kind, side))
        return true;
    if (budgets[kind].growth_option)
        return measure_heap(&check->measured[kind][side], subject, budgets[kind].metric, error);
    if (subject->blame->focused_regions)
        return error_set(error, "%s does not count the visits to its regions, which --%s needs",
                         subject->path, budgets[kind].option);
    return error_set(error, "--%s needs --focus=region:NAME, and no other kind of focus",
                     budgets[kind].option);
}

static bool measure(struct check *check, enum budget_kind kind, enum side side, struct error *error)
{
    struct measured *measured = &check->measured[kind][side];
    const struct checked *checked = &check->checked[side];
    if (kind == BUDGET_LOST)
        return measure_losses(check, side, error);
    if (check->options->whole_run)
        measured->figure = whole_run_figure(check->runs[side].run, holding_kind_of(kind));
    else if (kind == BUDGET_RSS)
        measured->figure = bounds_of_rss(checked->subject->profile);
    else if (!measure_process(check, kind, side, error))
        return false;
    if (kind == BUDGET_RSS && !check->options->whole_run && checked->subject->profile->residency) {
        measured->blame = checked->subject->blame;
        weights_of_metric(&measured->weights, measured->blame, METRIC_RESIDENT, error);
    }
    if (kind == BUDGET_RSS && measured->figure.value <= 0)
        return error_set(error, "%s does not record RSS", checked->path);
    if (checked->may_miss_program)
        figure_widen(&measured->figure, measured->figure.low, UNBOUNDED, CAUSE_UNSEEN_PROCESS);
    return true;
}

/* Losses are those of the whole run. Every other budget is one process's. */
static bool needs_one_process(const struct check_options *options)
{
    bool needs = options->require_clean_exit;
    for (enum budget_kind kind = 0; kind < BUDGET_KINDS; kind++)
        needs |= kind != BUDGET_LOST && check_wants(options, kind);
    return needs;
}

static bool open_process(struct check *check, enum side side, const char *path, struct error *error)
{
    const struct check_options *options = check->options;
    struct checked *checked = &check->checked[side];
    if (!checked_open(checked, &check->subjects[side], path, &options->selectors,
                      needs_one_process(options), error))
        return false;
    if (side == SIDE_OLD && !checked->subject->profile->complete)
        return error_set(error, "%s is incomplete, so it cannot be a baseline", checked->path);
    struct profile *given = checked_given(checked)->profile;
    if (!profile_suppress_by_files(given, &options->suppressions, NULL, error))
        return false;
    char *hidden =
        side == SIDE_NEW && given->inspection ? suppressions_text(given->inspection) : NULL;
    if (hidden)
        array_push(&checked->notes, reconcat(hidden, "suppressions: ", hidden, NULL));
    return true;
}

static bool open_side(struct check *check, enum side side, char *const *paths, struct error *error)
{
    struct checked *checked = &check->checked[side];
    if (check->options->whole_run ? !checked_open_run(checked, &check->runs[side], paths, error)
                                  : !open_process(check, side, paths[0], error))
        return false;
    if (!check->options->require_clean_exit)
        return true;
    if (checked->unclean)
        return error_set(error, "--require-clean-exit: %s", checked->unclean);
    return side == SIDE_OLD || !checked->subject ||
           profile_tells_ending(checked->subject->profile) ||
           error_set(error, "--require-clean-exit: %s does not say how the program ended",
                     paths[0]);
}

static void note_regions(struct check *check, size_t count, const char *first, const char *fate)
{
    array_push(&check->checked[SIDE_NEW].notes,
               count == 1 ? xasprintf("the region %s %s", first, fate)
                          : xasprintf("%zu regions, such as %s, %s", count, first, fate));
}

static bool pair_regions(struct check *check, struct error *error)
{
    const struct blame *blames[] = {check->subjects[SIDE_OLD].blame,
                                    check->subjects[SIDE_NEW].blame};
    if (blames[SIDE_NEW]->filtered &&
        (!blames[SIDE_NEW]->focused_regions || check->options->selectors.hide.count > 0))
        return error_set(error, "--by=region judges whole regions: only --focus=region:NAME can "
                                "choose among them");
    for (int side = 0; side < SIDES; side++)
        if (blames[side]->profile->region_visits.count == 0)
            return error_set(error, "%s counts no visits to regions", check->checked[side].path);
    struct region_pairs *pairs = &check->regions;
    *pairs = region_pairs_find(blames);
    if (pairs->added.count > 0)
        note_regions(check, pairs->added.count, pairs->added.items->name,
                     "had no baseline, and went unjudged");
    if (pairs->gone.count > 0)
        note_regions(check, pairs->gone.count, *pairs->gone.items, "ran only in the baseline");
    return pairs->paired.count > 0 || error_set(error, "no region ran in both profiles");
}

static bool measure_sides(struct check *check, struct error *error)
{
    const struct check_options *options = check->options;
    subjects_spell_alike(check->subjects);
    for (const struct subject *at = check->subjects; at < check->subjects + SIDES; at++)
        if (at->profile && !grouping_check(options->by, at->profile, error))
            return error_name_file(error, at->path);
    if (!options->whole_run && needs_one_process(options) &&
        (!blame_check_focus(check->subjects[SIDE_NEW].blame, error) ||
         !regions_check_visited(check->subjects[SIDE_NEW].blame, error)))
        return false;
    for (enum budget_kind kind = 0; kind < BUDGET_KINDS; kind++) {
        if (options->growth_percents[kind] >= 0 && check_is_by_region(options, kind) &&
            check->regions.paired.count == 0 && !pair_regions(check, error))
            return false;
        bool grows = grows_as_a_whole(options, kind) ||
                     (kind == BUDGET_LOST && check_limits_new_losses(options));
        if ((check_wants(options, kind) && !measure(check, kind, SIDE_NEW, error)) ||
            (grows && !measure(check, kind, SIDE_OLD, error)))
            return false;
    }
    const struct whole_run *old = check->runs[SIDE_OLD].run;
    return !old || options->growth_percents[BUDGET_RSS] < 0 ||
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

struct limit {
    const char *option, *origin;
    struct figure figure; /* It has a range if it is drawn from a baseline that has one. */
    const char *region;   /* The one that it is for, under --by=region; else NULL. */
};

/* --peak-inaccuracy is a tolerance that the user chose, so it leaves no verdict open. */
static void note_tolerance(struct check *check, struct figure figure, struct limit limit)
{
    const struct profile *profile = check->subjects[SIDE_NEW].profile;
    if (profile && !profile_is_sampled(profile) && !limit.region &&
        !regions_are_chosen(check->subjects[SIDE_NEW].blame) &&
        profile->peak_shortfall_bytes > limit.figure.value - figure.high)
        array_push(&check->checked[SIDE_NEW].notes,
                   xasprintf("the true peak may be up to %s higher, and so over --%s",
                             text_bytes(profile->peak_shortfall_bytes).text, limit.option));
}

static char *sampling_remedy(const struct check *check, struct figure figure, int64_t limit)
{
    int64_t longest = 0;
    for (int side = 0; side < SIDES; side++) {
        const struct profile *profile = check->subjects[side].profile;
        if (profile && profile->sampling.interval_bytes > longest)
            longest = profile->sampling.interval_bytes;
    }
    int64_t interval = interval_for_margin(longest, figure.margin, llabs(figure.value - limit) / 2);
    return concat("--sample=", sample_option_text(interval).text, interval ? " should" : " would",
                  NULL);
}

static void note_causes(struct check *check, struct figure figure, struct limit limit)
{
    for (enum cause cause = 0; cause < CAUSES; cause++) {
        if (!figure_has_cause(figure, cause))
            continue;
        char *remedy = cause == CAUSE_SAMPLING ? sampling_remedy(check, figure, limit.figure.value)
                                               : concat(cause_remedy(cause), " would", NULL);
        char *note = xasprintf("--%s: %s; %s decide it", limit.option, cause_text(cause), remedy);
        struct checked *checked = &check->checked[SIDE_NEW];
        bool is_new = true;
        for (size_t i = 0; is_new && i < checked->notes.count; i++)
            is_new = strcmp(checked->notes.items[i], note) != 0;
        if (is_new)
            array_push(&checked->notes, note);
        else
            free(note);
        free(remedy);
    }
}

static void put_verdict(struct json_object *object, enum verdict_kind verdict, struct figure figure,
                        struct limit limit)
{
    put_text(object, "option", limit.option);
    put_text(object, "region", limit.region);
    put_flag(object, "passed", verdict == VERDICT_WITHIN);
    put_flag(object, "decided", verdict != VERDICT_OPEN);
    put_number(object, "value", figure.value);
    put_number(object, "low", figure.low);
    put_figure(object, "high", figure.high == UNBOUNDED ? UNMEASURED : figure.high);
    put_figure(object, "margin", figure.margin);
    put_number(object, "limit", limit.figure.value);
}

static void print_verdict(struct terminal *terminal, enum verdict_kind verdict, enum unit unit,
                          struct figure figure, struct limit limit)
{
    static const struct {
        const char *word, *relation;
    } words[] = {[VERDICT_WITHIN] = {"ok", "is within"},
                 [VERDICT_OVER] = {"FAIL", "is over"},
                 [VERDICT_OPEN] = {"open", "may lie on either side of"}};
    char *value =
        figure.low == figure.high ? exact_text(unit, figure.value) : figure_text(unit, figure);
    char *allowed = exact_text(unit, limit.figure.value);
    terminal_print(terminal, verdict == VERDICT_WITHIN ? STYLE_GOOD : STYLE_ALERT, "%-6s",
                   words[verdict].word);
    terminal_paragraph(terminal, STYLE_PLAIN, "--%s%s%s: %s %s the limit of %s%s", limit.option,
                       limit.region ? " of " : "", limit.region ? limit.region : "", value,
                       words[verdict].relation, allowed, limit.origin);
    free(value);
    free(allowed);
}

/* Returns true if there is an excess to explain. `json` gets the verdict's object, or NULL. */
static bool give_verdict(struct check *check, enum budget_kind kind, struct figure figure,
                         struct limit limit, struct json_object **json)
{
    figure = figure_against(figure, limit.figure);
    enum verdict_kind verdict = figure_judge(figure, limit.figure.value);
    check->failed |= verdict == VERDICT_OVER;
    check->undecided |= verdict == VERDICT_OPEN;
    if (verdict == VERDICT_WITHIN && kind == BUDGET_PEAK)
        note_tolerance(check, figure, limit);
    if (verdict == VERDICT_OPEN)
        note_causes(check, figure, limit);
    *json = check->verdicts ? put_object(check->verdicts, NULL) : NULL;
    if (*json)
        put_verdict(*json, verdict, figure, limit);
    else if (verdict != VERDICT_WITHIN || !limit.region)
        print_verdict(&check->terminal, verdict, unit_of(kind), figure, limit);
    return figure.value > limit.figure.value;
}

static void list_rows(struct check *check, const struct blame *blame, const struct weights *weights,
                      struct json_object *verdict)
{
    struct flat_layout layout = {check->options->by, weights->unit, weights->total,
                                 selectors_limit(&check->options->selectors, USUAL_TOP),
                                 blame->profile->totals[MEASURE_ALLOCATIONS] != UNMEASURED};
    struct flat_table table = flat_table_build(blame, weights, layout.grouping);
    flat_table_drop_empty(&table);
    if (verdict)
        put_flat_table(verdict, &table, &layout);
    else
        print_flat_table(&check->terminal, &table, &layout);
    flat_table_free(&table);
}

static void print_caption(struct check *check, const char *caption)
{
    if (!caption || check->verdicts)
        return;
    terminal_move_to(&check->terminal, 6);
    terminal_paragraph(&check->terminal, STYLE_FAINT, "%s", caption);
}

static void name_holders(struct check *check, enum budget_kind kind, struct json_object *verdict)
{
    const struct weights *weights = &check->measured[kind][SIDE_NEW].weights;
    const struct whole_run *run = check->runs[SIDE_NEW].run;
    const struct blame *blame = check->measured[kind][SIDE_NEW].blame;
    size_t limit = selectors_limit(&check->options->selectors, USUAL_TOP);
    if (run && verdict)
        put_holders(put_object(verdict, "at_peak"), run, holding_kind_of(kind));
    else if (run)
        holders_print(&check->terminal, run, holding_kind_of(kind), limit);
    if (!blame || !weights->values)
        return;
    print_caption(check, check->measured[kind][SIDE_NEW].caption);
    if (check->options->by != BY_FUNCTION) {
        list_rows(check, blame, weights, verdict);
        return;
    }
    struct ranking ranking = ranking_build(blame, weights, limit);
    if (verdict)
        put_ranking(verdict, blame, &ranking);
    else
        ranking_print_with_retainers(&check->terminal, blame, weights, &ranking, limit);
    ranking_free(&ranking);
}

/* Blocks that an unknown allocator carves from its mappings are not seen. False if those are too
 * small to matter. */
static bool doubt_private_mappings(struct figure *figure, int64_t mapped_bytes, int64_t limit,
                                   enum cause cause)
{
    enum { SMALLEST_BYTES = 4 << 20 };
    if (mapped_bytes < SMALLEST_BYTES || mapped_bytes <= figure->value || mapped_bytes <= limit ||
        figure->low > limit)
        return false;
    figure_widen(figure, figure->low, UNBOUNDED, cause);
    return true;
}

static void name_mappers(struct check *check, const struct weights *mappings,
                         struct json_object *verdict)
{
    const struct blame *blame = check->measured[BUDGET_PEAK][SIDE_NEW].blame;
    size_t limit = selectors_limit(&check->options->selectors, USUAL_TOP);
    struct ranking ranking = ranking_build(blame, mappings, limit);
    if (verdict)
        put_ranking(put_object(verdict, "mappings"), blame, &ranking);
    else
        ranking_print_with_retainers(&check->terminal, blame, mappings, &ranking, limit);
    ranking_free(&ranking);
}

static void judge_limit(struct check *check, enum budget_kind kind)
{
    struct json_object *verdict;
    struct limit limit = {budgets[kind].option, "", figure_exact(check->options->limits[kind]),
                          NULL};
    struct measured *measured = &check->measured[kind][SIDE_NEW];
    if (kind != BUDGET_LOST)
        checked_doubt_by_others(&check->checked[SIDE_NEW],
                                kind == BUDGET_RSS ? METRIC_RESIDENT : budgets[kind].metric,
                                limit.figure.value, &measured->figure);
    struct weights mappings = {0};
    if (kind == BUDGET_PEAK && measured->blame) {
        mappings = weights_of_private_mappings(measured->blame);
        if (!doubt_private_mappings(&measured->figure, mappings.total, limit.figure.value,
                                    CAUSE_PRIVATE_MAPPINGS))
            weights_free(&mappings);
    } else if (kind == BUDGET_PEAK && check->options->whole_run) {
        int64_t bytes =
            whole_run_private_mappings(&check->runs[SIDE_NEW], &check->options->selectors);
        doubt_private_mappings(&measured->figure, bytes, limit.figure.value, CAUSE_MAPPINGS_OF_RUN);
    }
    if (give_verdict(check, kind, measured->figure, limit, &verdict))
        name_holders(check, kind, verdict);
    if (mappings.values)
        name_mappers(check, &mappings, verdict);
    weights_free(&mappings);
}

static int64_t grown_by(int64_t baseline, double percent)
{
    /* The nudge makes up for percentages such as 0.1 that binary cannot hold. */
    long double allowance = floorl((long double)baseline * percent / 100 * (1 + 1e-15L));
    return allowance < (long double)(INT64_MAX - baseline) ? baseline + (int64_t)allowance
                                                           : INT64_MAX;
}

static void name_changes(struct check *check, const struct blame *blames[SIDES],
                         const struct weights weights[SIDES], enum grouping by,
                         struct json_object *verdict)
{
    size_t top = selectors_limit(&check->options->selectors, USUAL_TOP);
    struct comparison comparison = comparison_build(blames, weights, by);
    if (verdict)
        put_comparison(verdict, &comparison, top);
    else
        comparison_print(&check->terminal, &comparison, top, true);
    comparison_free(&comparison);
}

static void judge_against_baseline(struct check *check, enum budget_kind kind, struct limit limit)
{
    const struct measured *sides = check->measured[kind];
    const struct weights weights[] = {sides[SIDE_OLD].weights, sides[SIDE_NEW].weights};
    struct json_object *verdict;
    if (!give_verdict(check, kind, sides[SIDE_NEW].figure, limit, &verdict))
        return;
    if (!weights[SIDE_OLD].values || !weights[SIDE_NEW].values) {
        name_holders(check, kind, verdict);
        return;
    }
    const struct blame *blames[] = {sides[SIDE_OLD].blame, sides[SIDE_NEW].blame};
    print_caption(check, sides[SIDE_NEW].caption);
    name_changes(check, blames, weights, check->options->by, verdict);
}

/* The caller frees its origin. */
static struct limit limit_on_growth(const struct check *check, enum budget_kind kind,
                                    struct figure old)
{
    double percent = check->options->growth_percents[kind];
    char *origin = xasprintf(", which is %g%% above the baseline's %s", percent,
                             text_value(unit_of(kind), old.value).text);
    struct figure allowed = {
        grown_by(old.value, percent), grown_by(old.low, percent), grown_by(old.high, percent),
        old.margin == UNMEASURED ? UNMEASURED : grown_by(old.margin, percent), old.causes};
    return (struct limit){budgets[kind].growth_option, origin, allowed, NULL};
}

static void judge_growth(struct check *check, enum budget_kind kind)
{
    struct limit limit = limit_on_growth(check, kind, check->measured[kind][SIDE_OLD].figure);
    judge_against_baseline(check, kind, limit);
    free((char *)limit.origin);
}

static void explain_region(struct check *check, enum budget_kind kind,
                           const struct region_pair *pair, struct json_object *verdict)
{
    const struct blame *blames[SIDES];
    struct weights weights[SIDES];
    for (int side = 0; side < SIDES; side++) {
        blames[side] = check->subjects[side].blame;
        weights[side] = region_weights(blames[side], pair->functions[side], kind);
    }
    print_caption(check, kind == BUDGET_PEAK ? REGION_PEAK_CAPTION : NULL);
    name_changes(check, blames, weights, BY_FUNCTION, verdict);
    for (int side = 0; side < SIDES; side++)
        weights_free(&weights[side]);
}

/* In text, the regions that pass share one line, and only the first that fail are explained. */
static void judge_each_region(struct check *check, enum budget_kind kind)
{
    enum { MOST_EXPLAINED = 20 };
    size_t explained = 0, within = 0, count = check->regions.paired.count;
    for (size_t i = 0; i < count; i++) {
        const struct region_pair *pair = &check->regions.paired.items[i];
        struct figure figures[SIDES];
        for (int side = 0; side < SIDES; side++)
            figures[side] = region_figure(check->subjects[side].profile, &pair->totals[side], kind);
        struct limit limit = limit_on_growth(check, kind, figures[SIDE_OLD]);
        limit.region = pair->name;
        within += figure_judge(figure_against(figures[SIDE_NEW], limit.figure),
                               limit.figure.value) == VERDICT_WITHIN;
        struct json_object *verdict;
        if (give_verdict(check, kind, figures[SIDE_NEW], limit, &verdict) &&
            explained++ < MOST_EXPLAINED)
            explain_region(check, kind, pair, verdict);
        free((char *)limit.origin);
    }
    if (check->verdicts || within == 0)
        return;
    terminal_print(&check->terminal, STYLE_GOOD, "%-6s", "ok");
    terminal_paragraph(&check->terminal, STYLE_PLAIN,
                       "--%s: %zu of %zu region%s stayed within %g%% of the baseline",
                       budgets[kind].growth_option, within, count, plural((int64_t)count),
                       check->options->growth_percents[kind]);
}

static void judge_new_losses(struct check *check)
{
    struct figure old = check->measured[BUDGET_LOST][SIDE_OLD].figure;
    int64_t more = check->options->limits[BUDGET_LOST];
    char *origin = xasprintf(", which is %s above the baseline's %s", text_bytes(more).text,
                             text_bytes(old.value).text);
    judge_against_baseline(check, BUDGET_LOST,
                           (struct limit){budgets[BUDGET_LOST].option, origin,
                                          figure_sum(old, figure_exact(more)), NULL});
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
        if (kind == BUDGET_LOST && check_limits_new_losses(options))
            judge_new_losses(check);
        else if (options->limits[kind] != NOT_GIVEN)
            judge_limit(check, kind);
        if (grows_as_a_whole(options, kind))
            judge_growth(check, kind);
        else if (options->growth_percents[kind] >= 0)
            judge_each_region(check, kind);
    }
    give_notes(check, root ? put_array(root, "notes") : NULL);
    if (root) {
        put_flag(root, "passed", !check->failed && !check->undecided);
        print_json(root);
    }
}

int check_files(const struct check_options *options, char *const *paths)
{
    struct markdown markdown;
    struct check check = {.options = options,
                          .terminal = options->markdown ? markdown_begin(&markdown)
                                                        : terminal_open(stdout)};
    char *baseline[] = {(char *)options->baseline, NULL};
    struct error error;
    check.terminal.uncut = !options->selectors.short_names;
    bool ready = open_side(&check, SIDE_NEW, paths, &error) &&
                 (!options->baseline || open_side(&check, SIDE_OLD, baseline, &error)) &&
                 measure_sides(&check, &error);
    if (ready)
        judge(&check);
    else
        error_print(&error);
    if (!ready && options->markdown)
        terminal_paragraph(&check.terminal, STYLE_PLAIN, "%s", error.message);
    if (options->markdown)
        markdown_end(&markdown, check.failed                ? "over budget"
                                : !ready || check.undecided ? "undecided"
                                                            : "within budget");
    region_pairs_free(&check.regions);
    for (int side = 0; side < SIDES; side++) {
        for (int kind = 0; kind < BUDGET_KINDS; kind++)
            measured_free(&check.measured[kind][side]);
        losses_close(&check.losses[side]);
        subject_close(&check.subjects[side]);
        run_files_close(&check.runs[side]);
        checked_close(&check.checked[side]);
    }
    return check.failed ? STATUS_FAILED : !ready || check.undecided ? STATUS_USAGE : STATUS_OK;
}
