/* From what is known of each block to what a profile holds, which is by site. */
#include <string.h>

#include "analyzer/leaks/block_types.h"

enum { UNUSED_FRACTION = 4 }; /* A site with less of its capacity unused is full enough. */

/* The live blocks of one origin that have one type, or none. */
struct share {
    uint32_t origin, type;
    struct amount amount;
    uint32_t new_origin;
};

struct site_sum {
    struct amount amount;
    uint32_t type;
    bool is_mixed;
    bool peak_is_now; /* The blocks of its peak are those that are live. */
};

struct divider {
    struct graph *graph;
    struct profile *profile;
    const uint32_t *types;
    struct id_map ids;
    ARRAY(struct share) shares;
    uint32_t last; /* Neighbours are mostly alike. */
};

static struct share *share_of(struct divider *divider, uint32_t block)
{
    uint32_t origin = divider->graph->origin_ids.items[block], type = divider->types[block];
    struct share *last = divider->shares.count ? &divider->shares.items[divider->last] : NULL;
    if (last && last->origin == origin && last->type == type)
        return last;
    divider->last =
        id_map_intern(&divider->ids, id_pair(origin, type), (uint32_t)divider->shares.count);
    if (divider->last == divider->shares.count)
        array_push(&divider->shares, (struct share){origin, type, .new_origin = origin});
    return &divider->shares.items[divider->last];
}

static struct site_sum *sum_sites(struct divider *divider)
{
    const struct graph *graph = divider->graph;
    for (uint32_t block = 0; block < graph->sizes.count; block++)
        amount_add(&share_of(divider, block)->amount,
                   (struct amount){(int64_t)graph_size(graph, block), 1});
    struct site_sum *sums = xcalloc(divider->profile->sites.count, sizeof *sums);
    for (size_t i = 0; i < divider->shares.count; i++) {
        const struct share *share = &divider->shares.items[i];
        uint32_t site = graph->origins.items[share->origin].site;
        const int64_t *measures = divider->profile->sites.items[site].measures;
        struct site_sum *sum = &sums[site];
        sum->is_mixed |= sum->amount.blocks && sum->type != share->type;
        sum->type = share->type;
        sum->peak_is_now = !measures[MEASURE_FREES] &&
                           measures[MEASURE_PEAK_BYTES] == measures[MEASURE_LIVE_BYTES];
        amount_add(&sum->amount, share->amount);
    }
    return sums;
}

static void move_figure(struct site *from, struct site *to, enum measure measure, int64_t figure)
{
    figure = figure < from->measures[measure] ? figure : from->measures[measure];
    from->measures[measure] -= figure;
    to->measures[measure] += figure;
}

static struct site split_off(struct site *site, const struct share *share, bool peak_is_now)
{
    struct site part = {.stack = site->stack, .thread = site->thread, .type = share->type};
    move_figure(site, &part, MEASURE_LIVE_BYTES, share->amount.bytes);
    move_figure(site, &part, MEASURE_ALLOCATED_BYTES, share->amount.bytes);
    move_figure(site, &part, MEASURE_PEAK_BYTES, peak_is_now ? share->amount.bytes : 0);
    move_figure(site, &part, MEASURE_LIVE_BLOCKS, share->amount.blocks);
    move_figure(site, &part, MEASURE_ALLOCATIONS, share->amount.blocks);
    return part;
}

/* One stack may have served other types in the blocks that it has freed, and those were not seen.
 * So only a site that has freed nothing takes a type as a whole, with its peak and its history. */
void divide_sites_by_type(struct graph *graph, struct profile *profile, const uint32_t *types)
{
    struct divider divider = {graph, profile, .types = types};
    struct site_sum *sums = sum_sites(&divider);
    uint32_t heap_sites = profile_heap_sites(profile);
    for (uint32_t i = 0; i < heap_sites; i++) {
        struct site *site = &profile->sites.items[i];
        /* Where a pool's pieces have taken bytes from its blocks, those do not add up. */
        bool adds_up = sums[i].amount.bytes == site->measures[MEASURE_LIVE_BYTES];
        bool is_whole = adds_up && !sums[i].is_mixed && !site->measures[MEASURE_FREES];
        if (is_whole && sums[i].type)
            site->type = sums[i].type;
        if (is_whole || !adds_up)
            sums[i].amount.blocks = 0;
    }
    ARRAY(struct site) parts = {0};
    for (size_t i = 0; i < divider.shares.count; i++) {
        struct share *share = &divider.shares.items[i];
        struct origin origin = graph->origins.items[share->origin];
        const struct site_sum *sum = &sums[origin.site];
        if (!share->type || !sum->amount.blocks)
            continue;
        array_push(&parts, split_off(&profile->sites.items[origin.site], share, sum->peak_is_now));
        origin.site = heap_sites + (uint32_t)parts.count - 1;
        if (!sum->is_mixed) {
            graph->origins.items[share->origin] = origin;
            continue;
        }
        share->new_origin = (uint32_t)graph->origins.count;
        array_push(&graph->origins, origin);
        array_push(&graph->pinned_bytes, 0);
    }
    for (uint32_t block = 0; parts.count && block < graph->sizes.count; block++)
        graph->origin_ids.items[block] = share_of(&divider, block)->new_origin;
    profile_add_heap_sites(profile, parts.items, parts.count);
    array_free(&parts);
    array_free(&divider.shares);
    id_map_free(&divider.ids);
    free(sums);
}

static uint32_t site_of_block(const struct graph *graph, uint32_t block)
{
    return graph->origins.items[graph->origin_ids.items[block]].site;
}

/* Any three numbers may look like a container, so they count only for a block of that very kind. */
static bool fill_suits(const struct fill *fill, const struct type *type)
{
    bool is_cxx = type && strncmp(type->name, "std::", strlen("std::")) == 0;
    if (!type || is_cxx == (fill->form == FILL_OF_RUST))
        return false;
    if (fill->form == FILL_OF_RUST)
        return fill->element_bytes == (type->kind == TYPE_STRING ? 1 : type->element_bytes);
    return type->kind == (fill->form == FILL_OF_VECTOR ? TYPE_VECTOR : TYPE_STRING);
}

/* A container that was moved leaves an old copy behind, so the fullest account of a block stands.
 */
static void sum_unused(const struct graph *graph, const struct profile *profile,
                       struct waste *wastes)
{
    uint32_t *used = NULL; /* By block, plus one. */
    for (size_t i = 0; i < graph->fills.count; i++) {
        const struct fill *fill = &graph->fills.items[i];
        uint32_t site = site_of_block(graph, fill->block);
        if (!fill_suits(fill, site_type(profile, &profile->sites.items[site])))
            continue;
        used = used ? used : xcalloc(graph->sizes.count, sizeof *used);
        uint32_t *most = &used[fill->block];
        if (!*most)
            wastes[site].unused_bytes += (int64_t)graph_size(graph, fill->block) + 1;
        if (fill->used_bytes + 1 > *most) {
            wastes[site].unused_bytes -= fill->used_bytes + 1 - *most;
            *most = fill->used_bytes + 1;
        }
    }
    free(used);
}

void sum_up_wastes(const struct graph *graph, struct profile *profile)
{
    struct waste *wastes = xcalloc(profile->sites.count, sizeof *wastes);
    sum_unused(graph, profile, wastes);
    for (uint32_t block = 0; block < graph->sizes.count; block++)
        if (graph->shapes.items[block] & SHAPE_DUPLICATE)
            wastes[site_of_block(graph, block)].duplicate_bytes +=
                (int64_t)graph_size(graph, block);
    for (uint32_t site = 0; site < profile->sites.count; site++) {
        struct waste waste = wastes[site];
        waste.site = site;
        if (waste.unused_bytes <
            profile->sites.items[site].measures[MEASURE_LIVE_BYTES] / UNUSED_FRACTION)
            waste.unused_bytes = 0;
        if (waste.unused_bytes || waste.duplicate_bytes)
            array_push(&profile->inspection->wastes, waste);
    }
    free(wastes);
}
