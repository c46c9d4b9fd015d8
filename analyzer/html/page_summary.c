/* The page's words: the command, the headline figures, and what was left out. */
#include <stdarg.h>

#include "analyzer/analysis/bounds.h"
#include "analyzer/analysis/ranking.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/html/page_data.h"
#include "analyzer/leaks/words.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"
#include "common/version.h"

__attribute__((format(printf, 1, 2))) static struct json_object *sentence(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    struct json_object *string = json_text_new(text);
    free(text);
    return string;
}

static void add_fact(struct json_object *facts, const char *title, const char *value,
                     struct json_object *detail)
{
    struct json_object *fact = put_object(facts, NULL);
    put_text(fact, "title", title);
    put_text(fact, "value", value);
    json_object_object_add(fact, "detail", detail);
}

static void add_heap_facts(struct json_object *facts, const struct profile *profile)
{
    const int64_t *totals = profile->totals;
    const struct snapshot *peak = &profile->snapshots.items[profile_peak_snapshot(profile)];
    add_fact(
        facts, profile->settings.pages_as_heap ? "Peak of mapped pages" : "Peak heap",
        text_bytes(peak->heap_bytes).text,
        sentence("%s%s at %s",
                 profile_is_sampled(profile) ? "an estimate," : text_count(peak->heap_bytes).text,
                 profile_is_sampled(profile)
                     ? text_margin(UNIT_BYTES, profile_peak_margin(profile)).text
                     : " B",
                 plot_time_text(profile, plot_time(profile, peak)).text));
    if (profile->peak_rss_bytes != UNMEASURED)
        add_fact(facts, "Peak RSS", text_bytes(profile->peak_rss_bytes).text,
                 sentence("without massline's share"));
    if (totals[MEASURE_ALLOCATIONS] != UNMEASURED && totals[MEASURE_TEMPORARY] != UNMEASURED)
        add_fact(facts, "Allocations", text_count(profile_total(profile, MEASURE_ALLOCATIONS)).text,
                 sentence("%s temporary", text_count(totals[MEASURE_TEMPORARY]).text));
    if (totals[MEASURE_ALLOCATED_BYTES] != UNMEASURED)
        add_fact(
            facts, "Bytes allocated",
            text_bytes(profile_total(profile, MEASURE_ALLOCATED_BYTES)).text,
            sentence("%s B", text_count(profile_total(profile, MEASURE_ALLOCATED_BYTES)).text));
    bool running = profile->ended.how == ENDED_RUNNING;
    if (totals[MEASURE_LIVE_BYTES] != UNMEASURED && totals[MEASURE_LIVE_BLOCKS] != UNMEASURED)
        add_fact(facts, running ? "Live now" : "Live at exit",
                 text_bytes(totals[MEASURE_LIVE_BYTES]).text,
                 sentence("in %s block%s%s", text_count(totals[MEASURE_LIVE_BLOCKS]).text,
                          totals[MEASURE_LIVE_BLOCKS] == 1 ? "" : "s",
                          !running && ended_abruptly(profile) ? "; no destructors ran" : ""));
}

static void add_run_facts(struct json_object *facts, const struct profile *profile)
{
    const struct snapshot *last = &profile->snapshots.items[profile->snapshots.count - 1];
    if (profile->massif_source)
        add_fact(facts, "Last snapshot", text_bytes(last->heap_bytes).text,
                 sentence("%s B", text_count(last->heap_bytes).text));
    char *ending = profile_tells_ending(profile) ? ending_text(profile) : xstrdup("");
    add_fact(facts, "Run", snapshot_time_text(profile, last).text, json_text_new(ending));
    free(ending);
}

static void add_notes(struct json_object *notes, const struct page *page)
{
    const struct profile *profile = page->sides[PROFILE].blame->profile;
    if (page->pruned_trees)
        json_object_array_add(
            notes, sentence("Pruned: the trees keep the largest branches of %s stacks, and "
                            "merge the rest into \"(smaller branches)\". That changes no figure "
                            "shown. 'massline report --focus=NAME' has the rest.",
                            text_count((int64_t)profile->sites.count).text));
    if (page->pruned_functions)
        json_object_array_add(
            notes, sentence("Pruned: the table lists only the %s largest functions.",
                            text_count((int64_t)json_object_array_length(page->listed)).text));
    if (page->lists_nameless)
        json_object_array_add(
            notes, sentence("A function shown as FILE+0xOFFSET has no name in that file. "
                            "'massline symbolize' adds names once its debug file is installed."));
    if (profile->peak_shortfall_bytes > 0)
        json_object_array_add(
            notes, sentence("With several threads, the true peak may be up to %s higher.",
                            text_bytes(profile->peak_shortfall_bytes).text));
    if (page->sides[PROFILE].blame->selectors->fold)
        json_object_array_add(
            notes, sentence("Allocator wrappers and standard libraries are folded into their "
                            "callers; 'massline html --fold=no' keeps them."));
    json_object_array_add(notes, sentence("Made by massline %s.", MASSLINE_VERSION));
}

static void add_retainers(struct json_object *list, const struct blame *blame)
{
    enum { MOST_PATHS = 50 };
    struct retainers retainers = retainers_build(blame);
    for (size_t i = 0; i < retainers.list.count && i < MOST_PATHS; i++) {
        struct json_object *entry = put_object(list, NULL);
        char *way = retaining_path_text(&retainers, retainers.list.items[i].path_node, "→"),
             *amount = amount_text(retainers.list.items[i].amount);
        put_text(entry, "way", way);
        put_text(entry, "amount", amount);
        free(way);
        free(amount);
    }
    retainers_free(&retainers);
}

void page_add_summary(const struct page *page, struct json_object *data)
{
    const struct profile *profile = page->sides[PROFILE].blame->profile;
    char *command = command_text(profile);
    put_text(data, "command", command);
    free(command);
    put_flag(data, "massif", profile->massif_source != NULL);
    struct json_object *facts = put_array(data, "facts");
    if (profile->inspection) {
        char *leaks = leaks_text(profile->inspection);
        add_fact(facts, "Lost", text_bytes(inspection_lost(profile->inspection).bytes).text,
                 json_text_new(leaks));
        free(leaks);
    }
    add_retainers(put_array(data, "retainers"), page->sides[PROFILE].blame);
    add_heap_facts(facts, profile);
    add_run_facts(facts, profile);
    add_notes(put_array(data, "notes"), page);
}

/* What the page says above all else. A banner has a level, a title, a text, and functions to go to.
 * To add one, write a function like these and call it from page_add_banners. */

enum { MOST_LINKS = 3 };

/* The level is "alert", "warning" or "note". Returns the list for its links. */
__attribute__((format(printf, 4, 5))) static struct json_object *
add_banner(struct json_object *banners, const char *level, const char *title, const char *format,
           ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    struct json_object *banner = put_object(banners, NULL);
    put_text(banner, "level", level);
    put_text(banner, "title", title);
    put_text(banner, "text", text);
    free(text);
    return put_array(banner, "links");
}

static void link_entries(struct page *page, const struct ranking *ranking, enum metric metric,
                         struct json_object *links)
{
    const struct page_side *side = &page->sides[PROFILE];
    const struct ranking_entry *top[MOST_LINKS];
    size_t count = ranking_top_entries(ranking, top, MOST_LINKS);
    for (size_t i = 0; i < count && top[i]->figures.value > 0; i++) {
        const struct ranking_entry *entry = top[i];
        struct json_object *link = put_object(links, NULL);
        char *location = blame_location_text(side->blame, entry->call_site);
        put_number(link, "func",
                   page_list_function(page, page_id_of_call_site(side, entry->call_site)));
        put_text(link, "metric", metric_infos[metric].name);
        put_text(link, "figure", text_value(metric_infos[metric].unit, entry->figures.value).text);
        put_text(link, "place", location);
        free(location);
    }
}

static void add_death(struct page *page, struct json_object *banners)
{
    const struct blame *blame = page->sides[PROFILE].blame;
    const struct profile *profile = blame->profile;
    if (!ended_abruptly(profile) || profile->ended.how == ENDED_EXIT ||
        profile->ended.how == ENDED_RUNNING)
        return;
    const struct snapshot *last = &profile->snapshots.items[profile->snapshots.count - 1];
    char *ending = ending_text(profile);
    char *title =
        xasprintf("The program %s%s, after %s, with %s live",
                  profile->ended.how == ENDED_SIGNAL ? "was " : "", ending,
                  snapshot_time_text(profile, last).text, text_bytes(last->heap_bytes).text);
    struct weights weights = {0};
    struct error absent;
    struct json_object *links;
    bool measured = weights_of_metric(&weights, blame, METRIC_GROWTH, &absent);
    if (measured && weights.total > 0) {
        links = add_banner(banners, "alert", title, "The heap was growing by %s, most of all in:",
                           text_value(weights.unit, weights.total).text);
    } else {
        weights_free(&weights);
        bool held = weights_of_metric(&weights, blame, METRIC_LIVE, &absent) && weights.total > 0;
        links = add_banner(banners, "alert", title, "%s%s",
                           measured ? "Nothing was growing steadily."
                                    : "There are too few snapshots to tell what was growing.",
                           held ? " These held most at the end:" : "");
    }
    if (weights.values) {
        struct ranking ranking = ranking_build(blame, &weights, MOST_LINKS);
        link_entries(page, &ranking, weights.metric, links);
        ranking_free(&ranking);
    }
    weights_free(&weights);
    free(title);
    free(ending);
}

static void add_failure(const struct blame *blame, struct json_object *banners)
{
    if (blame->profile->failed_allocations <= 0)
        return;
    const struct failure *failure = &blame->profile->failures[FAILURE_LARGEST];
    uint32_t call_site = blame_first(blame, failure->stack).call_site;
    char *where = blame_location_text(blame, call_site);
    int64_t size = failure->size_bytes > INT64_MAX ? INT64_MAX : (int64_t)failure->size_bytes;
    char *title =
        concat("Failed allocations: ", text_count(blame->profile->failed_allocations).text, NULL);
    add_banner(banners, "alert", title, "The largest asked for %s in %s %s, with %s live.%s",
               text_bytes(size).text, blame_function_name(blame, call_site), where,
               text_bytes(failure->live_bytes).text,
               failure->tipped_by_massline ? " massline's own tables may have tipped it over."
                                           : "");
    free(title);
    free(where);
}

static void add_warnings(const struct profile *profile, const char *title,
                         struct json_object *banners)
{
    char *estimate = estimate_text(profile);
    if (estimate)
        add_banner(banners, "note", "Estimates", "The run was %s.", estimate);
    free(estimate);
    char *late = late_start_text(profile);
    if (late)
        add_banner(banners, "note", "Attached", "The %s.", late);
    free(late);
    if (!profile->complete)
        add_banner(banners, "warning", title,
                   "This profile is incomplete: the true figures may be higher.");
    for (size_t i = 0; i < profile->warnings.count; i++)
        add_banner(banners, "warning", title, "%s", profile->warnings.items[i].message);
}

/* Says so if the ranges of the two figures leave open which is the higher, as `diff` would. */
static void add_open_change(const struct page *page, enum metric metric,
                            struct json_object *banners)
{
    struct figure figures[SIDES];
    for (size_t side = 0; side < SIDES; side++) {
        struct weights weights;
        struct error absent;
        if (!weights_of_metric(&weights, page->sides[side].blame, metric, &absent))
            return;
        figures[side] = bounds_of_weights(page->sides[side].blame, &weights);
        weights_free(&weights);
    }
    if (figure_trend(figures[BASELINE], figures[PROFILE]) != TREND_OPEN)
        return;
    char *words[SIDES];
    for (size_t side = 0; side < SIDES; side++)
        words[side] = figure_text(metric_infos[metric].unit, figures[side]);
    add_banner(banners, "note", "Undecided",
               "The %s may have risen or fallen: %s here, and %s in the baseline.",
               metric_infos[metric].meaning, words[PROFILE], words[BASELINE]);
    for (size_t side = 0; side < SIDES; side++)
        free(words[side]);
}

static void add_baseline(const struct page *page, struct json_object *banners)
{
    const struct profile *baseline = page->sides[BASELINE].blame->profile;
    add_warnings(baseline, "Warning about the baseline", banners);
    add_open_change(page, METRIC_PEAK, banners);
    add_open_change(page, METRIC_LIVE, banners);
    if (ended_abruptly(baseline) != ended_abruptly(page->sides[PROFILE].blame->profile))
        add_banner(
            banners, "warning", "Warning",
            "Destructors ran in only one of the two runs, which skews what is live at exit.");
}

static void add_massif_limits(const struct profile *profile, struct json_object *banners)
{
    static const char *const times[] = {
        [TIME_MS] = "by the clock",
        [TIME_BYTES] = "in bytes allocated and freed",
        [TIME_INSTRUCTIONS] = "in instructions run (1 Mi is 1,048,576 of them)",
    };
    int64_t trees = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        trees += profile->snapshots.items[i].has_sites;
    add_banner(
        banners, "note", "A Massif file",
        "It names functions for %s of its %s snapshots, and has no counts of calls, no RSS%s. "
        "Time is measured %s. As in ms_print, the chart includes overhead: Massif's estimate "
        "of the allocator's headers and rounding.",
        text_count(trees).text, text_count((int64_t)profile->snapshots.count).text,
        profile_tells_ending(profile) ? " and no threads" : " and no word of how the program ended",
        times[profile->settings.time_unit]);
}

void page_add_banners(struct page *page, struct json_object *data)
{
    const struct page_side *side = &page->sides[PROFILE];
    const struct profile *profile = side->blame->profile;
    struct json_object *banners = put_array(data, "banners");
    add_death(page, banners);
    add_failure(side->blame, banners);
    char *larger = larger_process_text(profile, lbasename(side->path));
    if (larger)
        add_banner(banners, "warning", "A larger process", "%s", larger);
    free(larger);
    add_warnings(profile, "Warning", banners);
    if (page->side_count > 1)
        add_baseline(page, banners);
    if (side->blame->filtered)
        add_banner(banners, "warning", "Filtered",
                   "--focus or --hide left stacks out. The headline figures and the chart's "
                   "outline are still those of the whole heap.");
    if (profile->massif_source)
        add_massif_limits(profile, banners);
}
