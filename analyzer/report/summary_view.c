/* The default view. */
#include <inttypes.h>
#include <string.h>

#include "analyzer/analysis/resident.h"
#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/leaks/words.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/ranking_print.h"
#include "analyzer/render/view_json.h"
#include "analyzer/report/report.h"

static void put_groups(const struct report *report, const char *key, const struct flat_table *table)
{
    struct json_object *array = put_array(report->json, key);
    for (size_t i = 0; i < table->rows.count; i++) {
        struct json_object *object = put_object(array, NULL);
        put_text(object, "name", table->rows.items[i].name);
        json_put_measures(object, report->profile, table->rows.items[i].total.measures, 0);
    }
}

static void put_summary(const struct report *report, const struct summary *summary)
{
    struct json_object *metrics = put_object(report->json, "metrics");
    for (size_t i = 0; i < summary->sections.count; i++) {
        const struct section *section = &summary->sections.items[i];
        struct json_object *object =
            put_object(metrics, metric_infos[section->weights.metric].name);
        put_metric(object, &section->weights);
        put_ranking(object, report->blame, &section->ranking);
    }
    const struct inspection *inspection = report->profile->inspection;
    json_put(report->json, "inspection",
             inspection ? json_record_new(json_inspection_fields, inspection) : NULL);
    const struct residency *residency = report->profile->residency;
    json_put(report->json, "residency",
             residency ? json_record_new(json_residency_fields, residency) : NULL);
    struct json_object *rules = put_array(report->json, "suppressions");
    for (uint32_t i = 0; inspection && i < inspection->rules.count; i++)
        json_object_array_add(rules, json_suppression_new(inspection, i));
    if (summary->one_metric)
        return;
    put_pools(report);
    put_visits(report);
    put_groups(report, "threads", &summary->threads);
    put_groups(report, "regions", &summary->regions);
    put_snapshots(put_array(report->json, "labels"), report->profile, true);
}

enum { LINE_BUDGET = 110 };

/* How many entries each part gets. */
struct layout {
    size_t peak, leaks, churn, tables;
    int chart_rows;
};

/* The first that keeps within the budget is used. */
static const struct layout layouts[] = {
    {USUAL_TOP, 5, 3, 8, 10}, {6, 4, 3, 6, 10}, {5, 4, 2, 5, 8}, {4, 3, 2, 4, 8},
    {3, 3, 1, 3, 6},          {2, 2, 1, 2, 6},  {1, 1, 1, 1, 4},
};

static void start_total(struct terminal *terminal, const char *label, int64_t bytes)
{
    terminal_print(terminal, STYLE_PLAIN, "  %-13s", label);
    terminal_print(terminal, STYLE_STRONG, "%10s", text_bytes(bytes).text);
}

static void print_peak_total(struct terminal *terminal, const struct profile *profile)
{
    size_t number = profile_peak_snapshot(profile);
    const struct snapshot *peak = &profile->snapshots.items[number];
    start_total(terminal, profile->settings.pages_as_heap ? "Peak mapped" : "Peak heap",
                peak->heap_bytes);
    if (profile_is_sampled(profile))
        terminal_print(terminal, STYLE_PLAIN, " %s",
                       text_margin(UNIT_BYTES, profile_peak_margin(profile)).text);
    else
        terminal_print(terminal, STYLE_PLAIN, "  %s bytes", text_count(peak->heap_bytes).text);
    terminal_print(terminal, STYLE_PLAIN, ", at %s (snapshot %zu)",
                   snapshot_time_text(profile, peak).text, number);
    terminal_end_line(terminal);
    if (profile->peak_shortfall_bytes > 0 && !profile_is_sampled(profile)) {
        terminal_print(terminal, STYLE_FAINT, "%27swith threads, it may have been up to %s higher",
                       "", text_bytes(profile->peak_shortfall_bytes).text);
        terminal_end_line(terminal);
    }
}

static int64_t peak_stacks_bytes(const struct profile *profile)
{
    int64_t most = UNMEASURED;
    for (size_t i = 0; profile->settings.stacks && i < profile->snapshots.count; i++)
        if (profile->snapshots.items[i].stacks_bytes > most)
            most = profile->snapshots.items[i].stacks_bytes;
    return most;
}

static void print_totals(struct terminal *terminal, const struct profile *profile)
{
    const int64_t *totals = profile->totals;
    const struct snapshot *last = &profile->snapshots.items[profile->snapshots.count - 1];
    terminal_end_line(terminal);
    print_peak_total(terminal, profile);
    if (profile->peak_rss_bytes != UNMEASURED) {
        char *remark = rss_remark(profile);
        start_total(terminal, "Peak RSS", profile->peak_rss_bytes);
        terminal_print(terminal, STYLE_PLAIN, "  %s", remark);
        terminal_end_line(terminal);
        free(remark);
    }
    if (profile->residency && profile->attached_rss_bytes == UNMEASURED) {
        char *parts = reconciliation_text(profile);
        start_total(terminal, "Resident", profile->residency->rss_bytes);
        terminal_print(terminal, STYLE_PLAIN, "  ");
        terminal_paragraph(terminal, STYLE_PLAIN, "= %s", parts);
        free(parts);
    }
    const struct {
        const char *label;
        int64_t bytes, count;
        const char *noun;
    } lines[] = {
        {"Peak mappings", profile->mapped.peak_bytes ? profile->mapped.peak_bytes : UNMEASURED,
         UNMEASURED, NULL},
        {"Peak stacks", peak_stacks_bytes(profile), UNMEASURED, NULL},
        {"Inherited", profile->inherited_bytes ? profile->inherited_bytes : UNMEASURED, UNMEASURED,
         NULL},
        {"Allocated", profile_total(profile, MEASURE_ALLOCATED_BYTES),
         profile_total(profile, MEASURE_ALLOCATIONS), "call"},
        {profile->ended.how == ENDED_RUNNING ? "Live now" : "Live at end", last->heap_bytes,
         totals[MEASURE_LIVE_BLOCKS], "block"},
    };
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        if (lines[i].bytes == UNMEASURED)
            continue;
        start_total(terminal, lines[i].label, lines[i].bytes);
        if (lines[i].count != UNMEASURED)
            terminal_print(terminal, STYLE_PLAIN, "  in %s %s%s", text_count(lines[i].count).text,
                           lines[i].noun, plural(lines[i].count));
        terminal_end_line(terminal);
    }
}

static void print_leaks(const struct report *report)
{
    struct terminal *terminal = report->terminal;
    const struct inspection *inspection = report->profile->inspection;
    char *leaks = leaks_text(inspection), *suppressions = suppressions_text(inspection);
    print_heading(terminal, "Leak check", "%s", leaks);
    if (suppressions)
        print_heading(terminal, "Suppressions", "%s", suppressions);
    free(leaks);
    free(suppressions);
}

static const char *section_remark(const struct profile *profile, const struct weights *weights)
{
    if (weights->snapshot != NOT_GIVEN || !weights->total)
        return "";
    if (weights->metric == METRIC_GROWTH)
        return " of steady rise, start-up and teardown aside";
    if (weights->metric == METRIC_LOST)
        return ", definitely or indirectly";
    if (weights->metric == METRIC_UNTOUCHED)
        return " that was asked for, and was not in use at the fullest moment";
    if (weights->metric == METRIC_PINNED)
        return " of free space, on pages that these blocks keep resident";
    if (weights->metric == METRIC_TEMPORARY)
        return " freed before their thread's next allocation";
    if (weights->metric == METRIC_LIVE && !profile->inspection && ended_abruptly(profile) &&
        profile->ended.how != ENDED_RUNNING)
        return "; destructors did not run, so not all of this leaked";
    return "";
}

static void print_resident_heading(const struct report *report, const struct weights *weights)
{
    char *remark = reading_remark(report->profile);
    remark = reconcat(remark, " ", remark, NULL);
    print_metric_heading(report, weights, remark);
    free(remark);
}

/* Returns how many entries it left out. */
static size_t print_section(const struct report *report, const struct section *section,
                            size_t limit)
{
    const struct weights *weights = &section->weights;
    if (weights->metric == METRIC_GROWTH && !weights->total)
        print_heading(report->terminal, "Growth", "nothing rises steadily");
    else if (weights->metric == METRIC_RESIDENT)
        print_resident_heading(report, weights);
    else
        print_metric_heading(report, weights, section_remark(report->profile, weights));
    return ranking_print_with_retainers(report->terminal, report->blame, weights, &section->ranking,
                                        limit);
}

static void print_groups(const struct report *report, const char *title, const char *noun,
                         const struct flat_table *table, size_t limit)
{
    static const enum measure columns[] = {MEASURE_PEAK_BYTES, MEASURE_LIVE_BYTES,
                                           MEASURE_ALLOCATED_BYTES, MEASURE_ALLOCATIONS};
    struct terminal *terminal = report->terminal;
    if (!table->rows.count)
        return;
    print_heading(terminal, title, "%zu", table->rows.count);
    terminal_print(terminal, STYLE_FAINT, "%12s%12s%12s%12s  %s", "at peak", "at end", "allocated",
                   "calls", noun);
    terminal_end_line(terminal);
    for (size_t i = 0; i < table->rows.count && i < limit; i++) {
        const struct flat_row *row = &table->rows.items[i];
        for (size_t column = 0; column < sizeof columns / sizeof *columns; column++) {
            enum measure measure = columns[column];
            struct short_text text =
                text_value(measure == MEASURE_ALLOCATIONS ? UNIT_COUNT : UNIT_BYTES,
                           row->total.measures[measure]);
            terminal_print(terminal, STYLE_PLAIN, "%12s",
                           report->profile->totals[measure] == UNMEASURED ? "-" : text.text);
        }
        terminal_move_to(terminal, terminal->column + 2);
        print_name_and_location(terminal, STYLE_STRONG, row->name, row->detail);
        terminal_end_line(terminal);
    }
    if (table->rows.count <= limit)
        return;
    terminal_print(terminal, STYLE_FAINT, "%10s and %zu more; --by=%s shows all", "",
                   table->rows.count - limit, noun);
    terminal_end_line(terminal);
}

static void print_tables(const struct report *report, const struct summary *summary, size_t limit)
{
    const struct profile *profile = report->profile;
    print_first_savings(report, &summary->savings, limit);
    print_groups(report, "Regions", "region", &summary->regions, limit);
    print_visits(report, limit);
    size_t labels = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        labels += profile->snapshots.items[i].label != NULL;
    if (labels) {
        print_heading(report->terminal, "Labelled snapshots", "%zu", labels);
        print_snapshot_table(report->terminal, profile, true, limit);
    }
    print_pools(report, limit);
    print_groups(report, "Threads", "thread", &summary->threads, limit);
    print_resident_gap(report->terminal, profile);
}

/* `fullest` is the first section that left something out, or NULL. */
static void print_closing(const struct report *report, const struct summary *summary,
                          size_t left_out, const struct section *fullest)
{
    const struct section *subject = fullest ? fullest : summary->sections.items;
    if (!fullest && summary->sections.count > 1 && subject->weights.metric == METRIC_LOST &&
        !subject->weights.total)
        subject++;
    print_missing_names(report);
    if (summary->unmeasured)
        print_heading(report->terminal, "Not measured by function", "%s%s", summary->unmeasured,
                      report->profile->massif_source ? " (the JSON of 'massline run' has these)"
                                                     : " (the run is too short)");
    if (!summary->sections.count)
        return;
    char *metric = subject->weights.snapshot == NOT_GIVEN
                       ? xasprintf("--metric=%s", metric_infos[subject->weights.metric].name)
                       : xasprintf("--snapshot=%" PRId64, subject->weights.snapshot);
    bool folded = report->options->selectors.fold;
    char *entries = left_out ? xasprintf("%s smaller entr%s, ", text_count((int64_t)left_out).text,
                                         left_out == 1 ? "y" : "ies")
                             : xstrdup("");
    print_heading(report->terminal, "Not shown", "%sother call paths%s. To see them:", entries,
                  folded ? ", and folded library frames" : "");
    char *all = concat(metric, " --top=0", NULL);
    char *tree = concat(metric, " --view=bottom-up", folded ? " --fold=no" : "", NULL);
    if (left_out)
        suggest_command(report, "report", true, all);
    suggest_command(report, "report", true, tree);
    if (report->profile->inspection)
        suggest_command(report, "report", true, "--view=retainers");
    free(all);
    free(tree);
    free(entries);
    free(metric);
}

static size_t section_limit(const struct layout *layout, enum metric metric)
{
    if (metric == METRIC_PEAK || metric == METRIC_RESIDENT)
        return layout->peak;
    return metric == METRIC_GROWTH || metric == METRIC_LIVE || metric == METRIC_LOST
               ? layout->leaks
               : layout->churn;
}

static bool never_allocated(const struct profile *profile)
{
    for (size_t i = 0; i < profile->snapshots.count; i++)
        if (profile->snapshots.items[i].heap_bytes)
            return false;
    return profile_total(profile, MEASURE_ALLOCATIONS) <= 0;
}

static void print_laid_out(const struct report *report, const struct summary *summary,
                           const struct layout *layout)
{
    print_opening(report);
    size_t left_out = 0, first = 0;
    const struct section *fullest = NULL;
    if (summary->sections.count > 0 && summary->sections.items->weights.metric == METRIC_LOST) {
        print_leaks(report);
        first = !summary->one_metric;
    }
    if (first && summary->sections.items->ranking.count > 0 &&
        (left_out = print_section(report, summary->sections.items, layout->leaks)))
        fullest = summary->sections.items;
    if (!summary->one_metric) {
        print_totals(report->terminal, report->profile);
        bool is_about_heap = !resident_is_the_story(report->profile);
        if (is_about_heap && never_allocated(report->profile) &&
            report->profile->mapped.peak_bytes <= 0)
            return;
        if (!is_about_heap) {
            const struct section *section = &summary->sections.items[first++];
            left_out += print_section(report, section, layout->peak);
            fullest = left_out && !fullest ? section : fullest;
        }
        terminal_end_line(report->terminal);
        chart_print(report->terminal, report->profile, layout->chart_rows);
    }
    for (size_t i = first; i < summary->sections.count; i++) {
        const struct section *section = &summary->sections.items[i];
        left_out += print_section(report, section, section_limit(layout, section->weights.metric));
        if (left_out && !fullest)
            fullest = section;
    }
    if (!summary->one_metric)
        print_tables(report, summary, layout->tables);
    print_closing(report, summary, left_out, fullest);
}

static size_t count_lines(const struct report *report, const struct summary *summary,
                          const struct layout *layout)
{
    char *text = NULL;
    size_t size = 0;
    struct terminal scratch = *report->terminal;
    struct report trial = *report;
    trial.terminal = &scratch;
    scratch.out = open_memstream(&text, &size);
    print_laid_out(&trial, summary, layout);
    fclose(scratch.out);
    size_t lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    free(text);
    return lines;
}

static void summary_print(const struct report *report, const struct summary *summary)
{
    const struct selectors *selectors = &report->options->selectors;
    if (summary->one_metric || selectors->top != NOT_GIVEN) {
        size_t top = selectors_limit(selectors, ONE_METRIC_TOP);
        print_laid_out(report, summary,
                       &(struct layout){top, top, top, top, layouts[0].chart_rows});
        return;
    }
    const struct layout *layout = layouts;
    const struct layout *tightest = &layouts[sizeof layouts / sizeof *layouts - 1];
    while (layout < tightest && count_lines(report, summary, layout) > LINE_BUDGET)
        layout++;
    print_laid_out(report, summary, layout);
}

bool report_summary(const struct report *report, struct error *error)
{
    struct summary summary;
    if (!summary_build(&summary, report->blame, error))
        return false;
    if (report->json)
        put_summary(report, &summary);
    else
        summary_print(report, &summary);
    summary_free(&summary);
    return true;
}
