#include "analyzer/analysis/regions.h"

/* Sums stop here, so that no file can make them wrap. */
#define MOST (INT64_C(1) << 60)

/* The function that stands for the stack's innermost frame, if that is a region; else NO_ID. */
static uint32_t region_at(const struct blame *blame, uint32_t stack)
{
    const struct frame_keys *by_frame = &blame->index.by_frame;
    uint32_t frame = blame->profile->stacks.items[stack].frame;
    return stack && blame->profile->frames.items[frame].kind == FRAME_REGION
               ? by_frame->keys[by_frame->first[frame]]
               : NO_ID;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t capped_sum(int64_t a, int64_t b)
{
    return a > MOST - b ? MOST : a + b;
}

/* The calls of visits that lay inside another chosen region are among that one's already. */
static void add_visits(struct region_totals *totals, const struct region_visits *visits,
                       bool is_outermost)
{
    totals->visits = capped_sum(totals->visits, visits->visits);
    totals->peak_low_bytes = larger(totals->peak_low_bytes, visits->peak_low_bytes);
    totals->peak_high_bytes = larger(totals->peak_high_bytes, visits->peak_high_bytes);
    for (int kind = 0; is_outermost && kind < CALL_KINDS; kind++)
        totals->calls[kind] = capped_sum(totals->calls[kind], visits->calls[kind]);
}

bool *regions_find_stacks(const struct blame *blame, const bool *chosen)
{
    const struct profile *profile = blame->profile;
    bool *inside = xcalloc(profile->stacks.count, sizeof *inside);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        uint32_t region = region_at(blame, i);
        inside[i] = inside[profile->stacks.items[i].caller] || (region != NO_ID && chosen[region]);
    }
    return inside;
}

struct region_totals regions_sum(const struct blame *blame, const bool *chosen)
{
    const struct profile *profile = blame->profile;
    struct region_totals totals = {0};
    bool *inside = regions_find_stacks(blame, chosen);
    for (size_t i = 0; i < profile->region_visits.count; i++) {
        const struct region_visits *visits = &profile->region_visits.items[i];
        uint32_t region = region_at(blame, visits->stack);
        if (region != NO_ID && chosen[region])
            add_visits(&totals, visits, !inside[profile->stacks.items[visits->stack].caller]);
    }
    free(inside);
    return totals;
}

/* By stack: the nearest stack at or above it that ends in a region, or 0. The caller frees it. */
static uint32_t *find_innermost(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    uint32_t *innermost = xcalloc(profile->stacks.count, sizeof *innermost);
    for (uint32_t i = 1; i < profile->stacks.count; i++)
        innermost[i] =
            region_at(blame, i) != NO_ID ? i : innermost[profile->stacks.items[i].caller];
    return innermost;
}

/* False if the stack's region was entered from inside itself. */
static bool is_first_entry(const struct blame *blame, const uint32_t *innermost, uint32_t stack)
{
    const struct stack *stacks = blame->profile->stacks.items;
    for (uint32_t at = stack; (at = innermost[stacks[at].caller]);)
        if (region_at(blame, at) == region_at(blame, stack))
            return false;
    return true;
}

static void add_live_bytes(struct region_totals *totals, const struct blame *blame,
                           const uint32_t *innermost)
{
    const struct profile *profile = blame->profile;
    size_t *last_site = xcalloc(blame->index.functions.count, sizeof *last_site); /* Plus one. */
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        int64_t bytes = blame->included[i] ? site->measures[MEASURE_LIVE_BYTES] : 0;
        for (uint32_t at = innermost[site->stack]; at && bytes > 0;
             at = innermost[profile->stacks.items[at].caller]) {
            uint32_t region = region_at(blame, at);
            if (last_site[region] == i + 1)
                continue;
            last_site[region] = i + 1;
            totals[region].live_bytes += bytes;
            totals[region].live_variance += (double)bytes * site->grain_bytes;
        }
    }
    free(last_site);
}

struct region_totals *regions_by_name(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    struct region_totals *totals = xcalloc(blame->index.functions.count, sizeof *totals);
    uint32_t *innermost = find_innermost(blame);
    for (size_t i = 0; i < profile->region_visits.count; i++) {
        const struct region_visits *visits = &profile->region_visits.items[i];
        uint32_t region = region_at(blame, visits->stack);
        if (region != NO_ID)
            add_visits(&totals[region], visits, is_first_entry(blame, innermost, visits->stack));
    }
    add_live_bytes(totals, blame, innermost);
    free(innermost);
    return totals;
}

struct call_view *call_view_new(const struct blame *original, enum region_call_kind kind)
{
    struct call_view *view = xcalloc(1, sizeof *view);
    struct profile *profile = &view->profile;
    *profile = *original->profile;
    profile->sites = (__typeof__(profile->sites)){0};
    profile->sampling.interval_bytes = 0;
    profile->inspection = NULL;
    profile->residency = NULL;
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        profile->totals[measure] =
            UNMEASURED; /* No view is to speak of sizes, or of allocations. */
    for (size_t i = 0; i < profile->region_calls.count; i++) {
        const struct region_calls *calls = &profile->region_calls.items[i];
        if (calls->kind != kind)
            continue;
        array_push(&profile->sites, (struct site){.stack = calls->stack,
                                                  .thread = NO_ID,
                                                  .measures[MEASURE_ALLOCATIONS] = calls->count});
    }
    view->blame = blame_new(profile, original->selectors);
    return view;
}

void call_view_free(struct call_view *view)
{
    if (!view)
        return;
    blame_free(view->blame);
    array_free(&view->profile.sites);
    free(view);
}

const struct region_calls *regions_find_abort(const struct profile *profile)
{
    for (size_t i = 0; i < profile->region_calls.count; i++)
        if (profile->region_calls.items[i].aborted)
            return &profile->region_calls.items[i];
    return NULL;
}
