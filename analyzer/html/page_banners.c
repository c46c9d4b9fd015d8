/* What the page says above all else. A banner has a level, a title, a text, and functions to go to.
 * To add one, write a function like these and call it from page_add_banners. */
#include <stdarg.h>

#include "analyzer/analysis/ranking.h"
#include "analyzer/html/page_data.h"
#include "analyzer/model/estimates.h"
#include "analyzer/render/notices.h"
#include "analyzer/render/quantities.h"

enum { MOST_SUSPECTS = 3 };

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

static void link_culprits(struct page *page, const struct ranking *ranking, enum metric metric,
                          struct json_object *links)
{
    const struct page_side *side = &page->sides[PROFILE];
    const struct culprit *suspects[MOST_SUSPECTS];
    size_t count = ranking_suspects(ranking, suspects, MOST_SUSPECTS);
    for (size_t i = 0; i < count && suspects[i]->figures.value > 0; i++) {
        const struct culprit *culprit = suspects[i];
        struct json_object *link = put_object(links, NULL);
        char *place = blame_place_text(side->blame, culprit->place);
        put_number(link, "func", page_list_function(page, page_id_of_place(side, culprit->place)));
        put_text(link, "metric", metric_infos[metric].name);
        put_text(link, "figure",
                 text_value(metric_infos[metric].unit, culprit->figures.value).text);
        put_text(link, "place", place);
        free(place);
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
        struct ranking ranking = ranking_build(blame, &weights, MOST_SUSPECTS);
        link_culprits(page, &ranking, weights.metric, links);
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
    uint32_t place = blame_first(blame, failure->stack).place;
    char *where = blame_place_text(blame, place);
    int64_t size = failure->size_bytes > INT64_MAX ? INT64_MAX : (int64_t)failure->size_bytes;
    char *title =
        concat("Failed allocations: ", text_count(blame->profile->failed_allocations).text, NULL);
    add_banner(banners, "alert", title, "The largest asked for %s in %s %s, with %s live.%s",
               text_bytes(size).text, blame_place_name(blame, place), where,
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

static void add_baseline(const struct page *page, struct json_object *banners)
{
    const struct profile *baseline = page->sides[BASELINE].blame->profile;
    add_warnings(baseline, "Warning about the baseline", banners);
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
