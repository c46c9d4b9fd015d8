#include "analyzer/html/page_data.h"

#include <math.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/html/page_trees.h"

/* Only one metric's weights are held at a time, here and below: each is as long as the sites. */
static void weigh_side(struct page_side *side)
{
    const struct profile *profile = side->blame->profile;
    double *factors = xcalloc(profile->snapshots.count, sizeof *factors);
    double *shares = xcalloc(profile->sites.count, sizeof *shares);
    double with_sites = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        with_sites += profile->snapshots.items[i].has_sites;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        if (snapshot->has_sites && snapshot->heap_bytes > 0)
            factors[i] = 1 / (with_sites * (double)snapshot->heap_bytes);
    }
    page_add_history(profile, factors, shares);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct weights weights;
        struct error absent;
        /* The timeline is the heap's, so what lies beside that is shown only when asked for. */
        side->has_metric[metric] =
            (metric < METRIC_MAPPED || metric == side->blame->selectors->metric) &&
            weights_of_metric(&weights, side->blame, metric, &absent);
        if (!side->has_metric[metric])
            continue;
        side->totals[metric] = weights.total;
        for (size_t i = 0; i < profile->sites.count && weights.total > 0; i++)
            shares[i] += (double)weights.values[i] / (double)weights.total;
        weights_free(&weights);
    }
    side->importance = xcalloc(profile->sites.count, sizeof *side->importance);
    for (size_t i = 0; i < profile->sites.count; i++) {
        /* A site beside the heap has a place in the trees only if the page has a figure for it. */
        side->blame->included[i] &= profile->sites.items[i].kind == SITE_HEAP || shares[i] > 0;
        if (side->blame->included[i])
            side->importance[i] = (float)fmin(fmax(shares[i], 1e-9), METRIC_COUNT + 1);
    }
    free(shares);
    free(factors);
}

struct accounts {
    struct page_trees *trees;
    struct page_calls *calls;
    int64_t series_count;
};

static void add_site(struct accounts *accounts, size_t side, uint32_t site, int64_t value)
{
    page_trees_add(accounts->trees, side, site, value);
    page_calls_add(accounts->calls, side, site, value);
}

/* Returns the series' number. */
static int64_t close_series(struct accounts *accounts, size_t side)
{
    page_trees_close_series(accounts->trees);
    page_calls_close_series(accounts->calls, side);
    return accounts->series_count++;
}

/* Snapshot N is series N. */
static void count_snapshots(struct accounts *accounts, const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        for (size_t j = 0; j < snapshot->change_count; j++) {
            struct change change = profile->changes.items[snapshot->first_change + j];
            if (blame->included[change.site])
                add_site(accounts, PROFILE, change.site, change.bytes);
        }
        close_series(accounts, PROFILE);
    }
}

/* Returns the series' number, or UNMEASURED. */
static int64_t count_metric(struct accounts *accounts, const struct page *page, size_t side,
                            enum metric metric)
{
    const struct blame *blame = page->sides[side].blame;
    struct weights weights;
    struct error absent;
    if (!page->sides[side].has_metric[metric] ||
        !weights_of_metric(&weights, blame, metric, &absent))
        return UNMEASURED;
    for (uint32_t site = 0; site < blame->profile->sites.count; site++)
        if (weights.values[site])
            add_site(accounts, side, site, weights.values[site]);
    weights_free(&weights);
    return close_series(accounts, side);
}

static void add_metrics(struct accounts *accounts, const struct page *page,
                        struct json_object *list)
{
    static const char *const units[] = {
        [UNIT_BYTES] = "bytes", [UNIT_COUNT] = "count", [UNIT_BYTES_PER_SECOND] = "rate"};
    const struct page_side *side = &page->sides[PROFILE];
    const struct profile *profile = side->blame->profile;
    bool running = profile->ended.how == ENDED_RUNNING;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!side->has_metric[metric])
            continue;
        struct json_object *entry = put_object(list, NULL);
        put_text(entry, "key", metric_infos[metric].name);
        put_text(entry, "title",
                 metric == METRIC_LIVE && running ? "Live now" : metric_infos[metric].title);
        put_text(entry, "unit", units[metric_infos[metric].unit]);
        put_number(entry, "total", side->totals[metric]);
        put_figure(entry, "snapshot",
                   metric == METRIC_PEAK   ? (int64_t)profile_peak_snapshot(profile)
                   : metric == METRIC_LIVE ? (int64_t)profile->snapshots.count - 1
                                           : UNMEASURED);
        put_figure(entry, "series", count_metric(accounts, page, PROFILE, metric));
        put_figure(entry, "baseline", count_metric(accounts, page, BASELINE, metric));
    }
}

static void add_figures(struct page *page, struct json_object *data)
{
    struct accounts accounts = {.trees = page_trees_start(page, data)};
    accounts.calls = page_calls_start(page);
    for (size_t side = 0; side < page->side_count; side++)
        free(page->sides[side].importance);
    count_snapshots(&accounts, page->sides[PROFILE].blame);
    add_metrics(&accounts, page, put_array(data, "metrics"));
    page_trees_finish(accounts.trees);
    page_calls_finish(accounts.calls, data);
}

static void add_first_view(const struct page_side *side, struct json_object *data)
{
    const struct selectors *selectors = side->blame->selectors;
    const struct profile *profile = side->blame->profile;
    enum metric metric = selectors->metric != METRIC_DEFAULT ? selectors->metric
                         : side->totals[METRIC_LOST] > 0     ? METRIC_LOST
                                                             : METRIC_PEAK;
    bool by_metric = selectors->snapshot == NOT_GIVEN && side->has_metric[metric];
    put_text(data, "firstMetric", by_metric ? metric_infos[metric].name : "snapshot");
    put_number(data, "firstSnapshot",
               selectors->snapshot == NOT_GIVEN
                   ? (int64_t)profile_nearest_tree(profile, profile_peak_snapshot(profile))
                   : selectors->snapshot);
}

struct json_object *page_data_build(const struct page_request *request)
{
    struct json_object *data = json_object_new_object();
    struct page page = {
        .sides = {[PROFILE] = {.blame = request->blames[SIDE_NEW],
                               .path = request->paths[SIDE_NEW]},
                  [BASELINE] = {.blame = request->blames[SIDE_OLD],
                                .path = request->paths[SIDE_OLD]}},
        .side_count = request->blames[SIDE_OLD] ? 2 : 1,
        .listed = put_array(data, "funcs"),
    };
    page_number_functions(&page);
    page_add_timeline(&page, data);
    page_add_banners(&page, data);
    for (size_t side = 0; side < page.side_count; side++)
        weigh_side(&page.sides[side]);
    add_first_view(&page.sides[PROFILE], data);
    add_figures(&page, data);
    page_add_summary(&page, data);
    for (size_t side = 0; side < page.side_count; side++)
        free(page.sides[side].ids);
    array_free(&page.functions);
    return data;
}

/* The page's functions: one numbering for the profile and its baseline, and the list of those that
 * the script may need to name. */

enum { LONGEST_NAME = 2000 };

/* Gives the function the id of all others with that key. */
static void number(struct page *page, struct id_map *ids, struct page_side *side, uint32_t function,
                   uint64_t key, bool by_module)
{
    side->ids[function] = id_map_intern(ids, key, (uint32_t)page->functions.count);
    if (side->ids[function] == page->functions.count)
        array_push(&page->functions,
                   (struct page_function){side->blame, function, NO_ID, by_module});
}

void page_number_functions(struct page *page)
{
    struct match *matches[SIDES] = {0};
    if (page->side_count > 1)
        match_functions(
            (const struct blame *[]){page->sides[BASELINE].blame, page->sides[PROFILE].blame},
            matches);
    struct id_map ids = {0};
    struct key_set notes = {0};
    for (size_t i = 0; i < page->side_count; i++) {
        struct page_side *side = &page->sides[i];
        const struct match *match = matches[i == PROFILE ? SIDE_NEW : SIDE_OLD];
        const struct function_index *index = &side->blame->index;
        side->ids = xcalloc(index->functions.count, sizeof *side->ids);
        for (uint32_t function = 0; function < index->functions.count; function++) {
            if (match)
                number(page, &ids, side, function, match[function].id, match[function].by_module);
            else if (index->functions.items[function].kind == FRAME_NOTE) /* Merged by text. */
                number(page, &ids, side, function,
                       id_pair(1, key_text(&notes, 0, side->blame->names[function])), false);
            else
                number(page, &ids, side, function, function, false);
        }
    }
    id_map_free(&ids);
    key_set_free(&notes);
    free(matches[SIDE_OLD]);
    free(matches[SIDE_NEW]);
}

/* Templates make names of a hundred kilobytes. */
static void put_name(struct json_object *entry, const char *key, const char *name)
{
    char *cut = strlen(name) > LONGEST_NAME ? xasprintf("%.*s...", LONGEST_NAME, name) : NULL;
    put_text(entry, key, cut ? cut : name);
    free(cut);
}

uint32_t page_list_function(struct page *page, uint32_t id)
{
    struct page_function *known = &page->functions.items[id];
    if (known->listed_as != NO_ID)
        return known->listed_as;
    known->listed_as = (uint32_t)json_object_array_length(page->listed);
    const struct function *function = &known->blame->index.functions.items[known->function];
    const char *file = function->file || function->nameless ? function->file : function->module;
    const char *home = known->blame->qualifiers[known->function];
    char *name = matched_name(known->blame, known->function, known->by_module);
    struct json_object *entry = put_object(page->listed, NULL);
    page->lists_nameless |= function->nameless;
    put_name(entry, "name", name);
    if (function->kind != FRAME_NOTE && !known->by_module && strcmp(function->name, name) != 0)
        put_name(entry, "fullName", function->name);
    put_name(entry, "place", home ? home : lbasename(file ? file : ""));
    put_name(entry, "module", function->module ? lbasename(function->module) : "");
    free(name);
    return known->listed_as;
}
