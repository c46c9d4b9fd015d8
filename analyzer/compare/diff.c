#include "analyzer/compare/diff.h"

#include "analyzer/compare/file_order.h"
#include "analyzer/compare/print.h"
#include "analyzer/render/markdown.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/subject.h"
#include "analyzer/render/view_json.h"

enum { USUAL_TOP = 10, USUAL_METRICS = 3, MOST_METRICS = USUAL_METRICS + 1 };

struct diff {
    const struct diff_options *options;
    const struct subject *subjects[SIDES]; /* The same, when there is one file. */
    bool is_of_one_process;
    struct comparison comparisons[MOST_METRICS];
    size_t count;
};

static bool compares_snapshots(const struct diff_options *options)
{
    return options->snapshots[SIDE_OLD] != NOT_GIVEN || options->snapshots[SIDE_NEW] != NOT_GIVEN ||
           options->selectors.snapshot != NOT_GIVEN;
}

static bool weigh_side(const struct diff *diff, enum side side, enum metric metric,
                       struct weights *weights, struct error *error)
{
    const struct subject *subject = diff->subjects[side];
    int64_t snapshot = diff->options->snapshots[side];
    if (snapshot == NOT_GIVEN)
        snapshot = diff->options->selectors.snapshot;
    if (metric == METRIC_MAPPED)
        return weights_of_mapped(weights, subject->blame, snapshot, error) ||
               error_name_file(error, subject->path);
    if (snapshot == NOT_GIVEN)
        snapshot = (int64_t)subject->profile->snapshots.count - 1;
    bool weighed = compares_snapshots(diff->options)
                       ? weights_of_snapshot(weights, subject->blame, snapshot, error)
                       : weights_of_metric(weights, subject->blame, metric, error);
    return weighed || error_name_file(error, subject->path);
}

static bool compare(struct diff *diff, enum metric metric, struct error *error)
{
    struct weights weights[SIDES] = {0};
    bool weighed = weigh_side(diff, SIDE_OLD, metric, &weights[SIDE_OLD], error) &&
                   weigh_side(diff, SIDE_NEW, metric, &weights[SIDE_NEW], error);
    if (weighed) {
        const struct blame *blames[] = {diff->subjects[SIDE_OLD]->blame,
                                        diff->subjects[SIDE_NEW]->blame};
        diff->comparisons[diff->count++] =
            (diff->is_of_one_process ? comparison_of_snapshots
                                     : comparison_build)(blames, weights, diff->options->by);
    }
    weights_free(&weights[SIDE_OLD]);
    weights_free(&weights[SIDE_NEW]);
    return weighed;
}

static int compare_significance(const void *left, const void *right)
{
    const struct comparison *a = left;
    const struct comparison *b = right;
    /* Between two snapshots of a running program, calls always rise; what grew is the question. */
    if (a->is_running && (a->metric == METRIC_LIVE) != (b->metric == METRIC_LIVE))
        return a->metric == METRIC_LIVE ? -1 : 1;
    double lead = comparison_significance(b) - comparison_significance(a);
    return lead != 0 ? (lead > 0) - (lead < 0) : (int)a->metric - (int)b->metric;
}

static bool compare_all(struct diff *diff, struct error *error)
{
    static const enum metric usual[USUAL_METRICS] = {METRIC_PEAK, METRIC_LIVE, METRIC_CALLS};
    enum metric chosen = diff->options->selectors.metric;
    if (diff->subjects[SIDE_OLD]->blame->unmatched_focus &&
        !blame_check_focus(diff->subjects[SIDE_NEW]->blame, error))
        return false;
    for (int side = 0; side < SIDES; side++)
        if (!grouping_check(diff->options->by, diff->subjects[side]->profile, error))
            return error_name_file(error, diff->subjects[side]->path);
    if (chosen != METRIC_DEFAULT || compares_snapshots(diff->options))
        return compare(diff, chosen, error);
    for (size_t i = 0; i < USUAL_METRICS; i++)
        if (!compare(diff, usual[i], error))
            notice("not compared: %s", error->message);
    int64_t old_mapped = diff->subjects[SIDE_OLD]->profile->mapped.peak_bytes;
    int64_t new_mapped = diff->subjects[SIDE_NEW]->profile->mapped.peak_bytes;
    if (old_mapped != UNMEASURED && new_mapped != UNMEASURED && old_mapped + new_mapped > 0)
        compare(diff, METRIC_MAPPED, error);
    /* Fixing a leak often leaves the peak alone, so what moved most goes first. */
    qsort(diff->comparisons, diff->count, sizeof *diff->comparisons, compare_significance);
    return diff->count || error_set(error, "the two profiles have no metric in common");
}

/* It takes twice the margin, since several metrics each get their chance. */
static bool total_has_moved(const struct comparison *comparison)
{
    return (comparison->trend == TREND_UP || comparison->trend == TREND_DOWN) &&
           comparison->margin != UNMEASURED &&
           llabs(comparison->totals[SIDE_NEW] - comparison->totals[SIDE_OLD]) / 2 >
               comparison->margin;
}

/* Says how the total moved, and how sure that is. The caller frees it. */
static char *total_text(const struct terminal *terminal, const struct comparison *comparison)
{
    char *total = change_text(terminal, comparison->unit, comparison->totals);
    if (comparison->blocks[SIDE_OLD] != comparison->blocks[SIDE_NEW]) {
        total = reconcat(total, total, "; blocks ", text_count(comparison->blocks[SIDE_OLD]).text,
                         terminal_glyph(terminal, " → ", " -> "),
                         text_count(comparison->blocks[SIDE_NEW]).text, NULL);
    }
    if (comparison->margin != UNMEASURED)
        total = reconcat(total, total,
                         comparison->is_of_one_process ? "; noise is at most"
                         : comparison->trend == TREND_OPEN && !comparison->doubt
                             ? "; within the noise of"
                             : "; noise is",
                         text_margin(comparison->unit, comparison->margin).text, NULL);
    if (comparison->doubt)
        total = reconcat(total, total, "; undecided, as ", comparison->doubt, NULL);
    return total;
}

/* Returns the headline, which has figures and no names. The caller frees it. */
static char *print_diff(const struct diff *diff, struct terminal terminal)
{
    const struct selectors *selectors = &diff->options->selectors;
    terminal.uncut = !selectors->short_names;
    bool differs = false, pointed = false;
    for (int side = 0; side < SIDES - (diff->subjects[SIDE_OLD] == diff->subjects[SIDE_NEW]);
         side++)
        pointed |= larger_process_print(&terminal, diff->subjects[side]->profile,
                                        diff->subjects[side]->path);
    for (size_t i = 0; i < diff->count; i++)
        differs |= diff->comparisons[i].first != NO_ID || total_has_moved(&diff->comparisons[i]);
    if (!differs) {
        const char *doubt = diff->comparisons[0].doubt;
        char *headline =
            concat("no differences",
                   diff->comparisons[0].margin == UNMEASURED ? "" : " beyond the noise of sampling",
                   doubt ? " were seen, but " : "", doubt ? doubt : "", NULL);
        if (!diff->options->markdown)
            notice("%s", headline);
        return headline;
    }
    char *headline = NULL;
    if (!diff->comparisons[0].is_running && ended_abruptly(diff->subjects[SIDE_OLD]->profile) !=
                                                ended_abruptly(diff->subjects[SIDE_NEW]->profile))
        notice("destructors ran in only one of the two runs, which skews what is live at exit");
    for (size_t i = 0; i < diff->count; i++) {
        const struct comparison *comparison = &diff->comparisons[i];
        char *total = total_text(&terminal, comparison);
        if (i || pointed)
            terminal_end_line(&terminal);
        terminal_print(&terminal, STYLE_HEADING, "%s: ", comparison_title(comparison).text);
        terminal_paragraph(&terminal, STYLE_PLAIN, "%s", total);
        if (!headline)
            headline = concat(comparison_title(comparison).text, ": ", total, NULL);
        free(total);
        comparison_print(&terminal, comparison, selectors_limit(selectors, USUAL_TOP), false);
    }
    return headline;
}

static void print_diff_markdown(const struct diff *diff)
{
    struct markdown markdown;
    char *headline = print_diff(diff, markdown_begin(&markdown));
    markdown_end(&markdown, headline);
    free(headline);
}

static void print_diff_json(const struct diff *diff)
{
    struct json_object *root = json_object_new_object();
    for (int side = 0; side < SIDES; side++) {
        const struct subject *subject = diff->subjects[side];
        larger_process_notice(subject->profile, subject->path);
        put_profile(put_object(root, side == SIDE_OLD ? "old" : "new"), subject->profile,
                    subject->path);
    }
    struct json_object *metrics = put_object(root, "metrics");
    for (size_t i = 0; i < diff->count; i++)
        put_comparison(put_object(metrics, metric_infos[diff->comparisons[i].metric].name),
                       &diff->comparisons[i], selectors_limit(&diff->options->selectors, SIZE_MAX));
    print_json(root);
}

bool diff_check_options(const struct diff_options *options, int file_count, struct error *error)
{
    struct selectors selectors = options->selectors;
    if (options->json && options->markdown)
        return error_set(error, "--json and --markdown do not go together");
    if (file_count == 1 && options->snapshots[SIDE_OLD] == NOT_GIVEN)
        return error_set(error, "diff needs two files, or one file and --from=N [--to=N]");
    if (compares_snapshots(options))
        selectors.snapshot = 0;
    return selectors_check(&selectors, error);
}

static bool are_of_one_process(char *const *paths)
{
    if (!paths[1])
        return true;
    struct dated_file *files = files_in_order(paths, SIDES);
    bool is_series = files_are_a_series(files, SIDES);
    free(files);
    return is_series;
}

bool diff_show(const struct diff_options *options, char *const *paths, struct error *error)
{
    struct subject subjects[SIDES] = {0};
    struct diff diff = {.options = options, .subjects = {subjects, &subjects[paths[1] != NULL]}};
    bool done =
        subject_open(&subjects[SIDE_OLD], paths[0], &options->selectors, error) &&
        (!paths[1] || subject_open(&subjects[SIDE_NEW], paths[1], &options->selectors, error));
    if (done) {
        subjects_spell_alike(subjects);
        diff.is_of_one_process = are_of_one_process(paths);
        done = compare_all(&diff, error);
    }
    if (done && options->json)
        print_diff_json(&diff);
    else if (done && options->markdown)
        print_diff_markdown(&diff);
    else if (done)
        free(print_diff(&diff, terminal_open(stdout)));
    for (size_t i = 0; i < diff.count; i++)
        comparison_free(&diff.comparisons[i]);
    subject_close(&subjects[SIDE_OLD]);
    subject_close(&subjects[SIDE_NEW]);
    return done;
}
