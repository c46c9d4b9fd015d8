/* The snapshots, and the bands of the stacked chart. A band is a function that `report` would
 * blame, so one that dominates is broken down by its callers here too. */
#include "analyzer/analysis/ranking.h"
#include "analyzer/html/page_data.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/quantities.h"

enum { MOST_BANDS = 20 };

struct band {
    uint32_t function;
    uint32_t callee; /* The band that this one breaks down, or NO_ID. */
    uint32_t under;  /* See named_caller(). */
    bool broken_down;
    int64_t weight;    /* Of the sites that no caller's band takes. */
    uint32_t shown_as; /* Its call site in the chart, or NO_ID. */
};

struct bands {
    ARRAY(struct band) list;
    struct id_map by_callee_and_function;
};

void page_add_history(const struct profile *profile, const double *factors, double *site_sums)
{
    double from_here_on = 0; /* A change lasts through all later snapshots. */
    for (size_t i = profile->snapshots.count; i-- > 0;) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        from_here_on += snapshot->has_sites ? factors[i] : 0;
        for (size_t j = 0; j < snapshot->change_count; j++) {
            struct change change = profile->changes.items[snapshot->first_change + j];
            site_sums[change.site] += (double)change.bytes * from_here_on;
        }
    }
}

/* A site's weight is half its bytes at the peak, plus half its mean over the run. */
static struct weights weigh_for_chart(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    double *factors = xcalloc(profile->snapshots.count, sizeof *factors);
    double *sums = xcalloc(profile->sites.count, sizeof *sums);
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    double with_sites = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++)
        with_sites += profile->snapshots.items[i].has_sites;
    for (size_t i = 0; i < profile->snapshots.count && with_sites > 0; i++)
        factors[i] = 0.5 / with_sites;
    factors[profile_peak_snapshot(profile)] += 0.5;
    page_add_history(profile, factors, sums);
    for (size_t i = 0; i < profile->sites.count; i++)
        values[i] = (int64_t)(sums[i] + 0.99);
    free(sums);
    free(factors);
    return weights_adopt(blame, METRIC_PEAK, values);
}

/* For a nameless function, the nearest named one that nine tenths of it come from; else NO_ID. */
static uint32_t named_caller(const struct blame *blame, const struct ranking_entry *entry)
{
    if (!blame_function(blame, entry->call_site)->nameless)
        return NO_ID;
    for (size_t i = 0; i < entry->chain_length; i++) {
        struct chain_link link = entry->chain[i];
        if (link.function_value >= entry->figures.value / 10 * 9 &&
            !blame_function(blame, link.call_site)->nameless)
            return blame->call_sites[link.call_site].function;
    }
    return NO_ID;
}

static void add_bands(struct bands *bands, const struct blame *blame, const struct ranking *ranking,
                      uint32_t callee)
{
    for (size_t i = 0; i < ranking->count; i++) {
        const struct ranking_entry *entry = &ranking->items[i];
        uint32_t function = blame->call_sites[entry->call_site].function;
        uint32_t id = (uint32_t)bands->list.count;
        id_map_intern(&bands->by_callee_and_function, id_pair(callee, function), id);
        array_push(&bands->list, (struct band){function, callee, named_caller(blame, entry),
                                               entry->callers.count > 0, .shown_as = NO_ID});
        add_bands(bands, blame, &entry->callers, id);
    }
}

static uint32_t band_of_stack(const struct bands *bands, const struct blame *blame, uint32_t stack)
{
    uint32_t band = NO_ID;
    for (struct cursor at = blame_first(blame, stack); at.call_site != NO_ID;
         at = ranking_outer_caller(blame, at)) {
        uint32_t function = blame->call_sites[at.call_site].function;
        uint32_t next = id_map_get(&bands->by_callee_and_function, id_pair(band, function));
        if (next == NO_ID)
            break;
        band = next;
        if (!bands->list.items[band].broken_down)
            break;
    }
    return band;
}

static struct band *heaviest_unshown(const struct bands *bands)
{
    struct band *best = NULL;
    for (size_t i = 0; i < bands->list.count; i++) {
        struct band *band = &bands->list.items[i];
        if (band->shown_as == NO_ID && band->weight > (best ? best->weight : 0))
            best = band;
    }
    return best;
}

static int64_t list_function(struct page *page, uint32_t function)
{
    return page_list_function(page, page->sides[PROFILE].ids[function]);
}

/* Returns the list for the band's bytes. */
static struct json_object *add_layer(struct page *page, const struct bands *bands,
                                     const struct band *band, struct json_object *layers)
{
    struct json_object *layer = put_object(layers, NULL);
    put_figure(layer, "func", list_function(page, band->function));
    put_figure(layer, "under",
               band->under == NO_ID ? UNMEASURED : list_function(page, band->under));
    put_flag(layer, "remainder", band->broken_down);
    struct json_object *via = put_array(layer, "via");
    for (uint32_t id = band->callee; id != NO_ID; id = bands->list.items[id].callee)
        page_append_number(via, list_function(page, bands->list.items[id].function));
    return put_array(layer, "bytes");
}

static void add_layers(struct page *page, struct bands *bands, const uint32_t *site_bands,
                       struct json_object *layers)
{
    const struct profile *profile = page->sides[PROFILE].blame->profile;
    struct json_object *lists[MOST_BANDS];
    int64_t bytes[MOST_BANDS] = {0};
    uint32_t count = 0;
    for (struct band *band; count < MOST_BANDS && (band = heaviest_unshown(bands)); count++) {
        band->shown_as = count;
        lists[count] = add_layer(page, bands, band, layers);
    }
    for (size_t i = 0; i < profile->snapshots.count && count > 0; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        for (size_t j = 0; j < snapshot->change_count; j++) {
            struct change change = profile->changes.items[snapshot->first_change + j];
            uint32_t band = site_bands[change.site];
            if (band != NO_ID && bands->list.items[band].shown_as != NO_ID)
                bytes[bands->list.items[band].shown_as] += change.bytes;
        }
        for (uint32_t layer = 0; layer < count; layer++)
            page_append_number(lists[layer], snapshot->has_sites ? bytes[layer] : 0);
    }
}

static void add_chart(struct page *page, struct json_object *layers)
{
    const struct blame *blame = page->sides[PROFILE].blame;
    const struct profile *profile = blame->profile;
    struct weights weights = weigh_for_chart(blame);
    struct ranking ranking = ranking_build(blame, &weights, MOST_BANDS);
    struct bands bands = {0};
    add_bands(&bands, blame, &ranking, NO_ID);
    uint32_t *site_bands = xcalloc(profile->sites.count, sizeof *site_bands);
    for (size_t i = 0; i < profile->sites.count && bands.list.count > 0; i++) {
        site_bands[i] = blame->included[i]
                            ? band_of_stack(&bands, blame, profile->sites.items[i].stack)
                            : NO_ID;
        if (site_bands[i] != NO_ID)
            bands.list.items[site_bands[i]].weight += weights.values[i];
    }
    add_layers(page, &bands, site_bands, layers);
    free(site_bands);
    id_map_free(&bands.by_callee_and_function);
    array_free(&bands.list);
    ranking_free(&ranking);
    weights_free(&weights);
}

/* Its outline is drawn behind the chart, if its time is of the same kind. */
static void add_baseline(const struct page *page, struct json_object *baseline)
{
    const struct profile *profile = page->sides[BASELINE].blame->profile;
    put_text(baseline, "name", lbasename(page->sides[BASELINE].path));
    struct json_object *times = put_array(baseline, "times");
    struct json_object *heaps = put_array(baseline, "heaps");
    if (profile->settings.time_unit != page->sides[PROFILE].blame->profile->settings.time_unit)
        return;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        page_append_number(times, plot_time(profile, &profile->snapshots.items[i]));
        page_append_number(heaps, profile->snapshots.items[i].heap_bytes);
    }
}

void page_add_timeline(struct page *page, struct json_object *data)
{
    static const char *const units[] = {
        [TIME_MS] = "ns", [TIME_BYTES] = "bytes", [TIME_INSTRUCTIONS] = "instructions"};
    const struct profile *profile = page->sides[PROFILE].blame->profile;
    put_text(data, "timeUnit", units[profile->settings.time_unit]);
    struct json_object *list = put_array(data, "snapshots");
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        struct json_object *entry = put_object(list, NULL);
        put_figure(entry, "time", plot_time(profile, snapshot));
        put_text(entry, "when", plot_time_text(profile, plot_time(profile, snapshot)).text);
        put_figure(entry, "heap", snapshot->heap_bytes);
        put_figure(entry, "extra", snapshot->extra_bytes);
        put_figure(entry, "stacks", snapshot->stacks_bytes);
        put_figure(entry, "rss", snapshot->gauges[GAUGE_RSS]);
        put_text(entry, "label", snapshot->label);
        put_flag(entry, "hasTree", snapshot->has_sites || !snapshot->heap_bytes);
    }
    put_figure(data, "limit", profile->memory_limit_bytes);
    put_number(data, "peak", (int64_t)profile_peak_snapshot(profile));
    add_chart(page, put_array(data, "layers"));
    if (page->side_count > 1)
        add_baseline(page, put_object(data, "baseline"));
}
