#include "analyzer/analysis/trails.h"

#include <string.h>

struct trail_splitter trails_start(const struct blame *blame, const struct weights *weights,
                                   bool weightless)
{
    const struct profile *profile = blame->profile;
    size_t scratch_size = blame->index.functions.count * sizeof(uint32_t);
    struct trail_splitter splitter = {
        .blame = blame,
        .values = weights->values,
        .all = {.trails = xmalloc(profile->sites.count * sizeof(struct trail)),
                .value = weights->total},
        .bundle_of_function = memset(xmalloc(scratch_size), 0xFF, scratch_size),
    };
    for (uint32_t site = 0; site < profile->sites.count; site++)
        if (weights->values[site] || (weightless && blame->included[site]))
            splitter.all.trails[splitter.all.count++] =
                (struct trail){site, blame_first(blame, profile->sites.items[site].stack)};
    return splitter;
}

void trails_free(struct trail_splitter *splitter)
{
    free(splitter->all.trails);
    free(splitter->bundle_of_function);
}

static uint32_t *bundle_slot(const struct trail_splitter *splitter, const struct trail *trail)
{
    return &splitter->bundle_of_function[splitter->blame->places[trail->at.place].function];
}

/* Ties go by name, so that the order does not hang on addresses or on threads' timing. */
static int compare_bundles(const void *left, const void *right, void *splitter)
{
    const struct blame *blame = ((const struct trail_splitter *)splitter)->blame;
    const struct bundle *a = left;
    const struct bundle *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return strcmp(blame_place_name(blame, a->heaviest.at.place),
                  blame_place_name(blame, b->heaviest.at.place));
}

static struct bundles measure_bundles(struct trail_splitter *splitter, const struct bundle *bundle)
{
    ARRAY(struct bundle) parts = {0};
    for (const struct trail *at = bundle->trails; at < bundle->trails + bundle->count; at++) {
        if (at->at.place == NO_ID)
            continue;
        uint32_t *slot = bundle_slot(splitter, at);
        if (*slot >= parts.count) {
            *slot = (uint32_t)parts.count;
            array_push(&parts, (struct bundle){.heaviest = *at});
        }
        struct bundle *part = &parts.items[*slot];
        part->count++;
        part->value += splitter->values[at->site];
        if (splitter->values[at->site] > splitter->values[part->heaviest.site])
            part->heaviest = *at;
    }
    return (struct bundles){parts.items, parts.count};
}

struct bundles trails_split(struct trail_splitter *splitter, const struct bundle *bundle)
{
    struct bundles parts = measure_bundles(splitter, bundle);
    if (!parts.count)
        return parts;
    struct trail *next = bundle->trails;
    for (size_t i = 0; i < parts.count; i++) {
        parts.items[i].trails = next;
        next += parts.items[i].count;
        parts.items[i].count = 0;
    }
    size_t size = bundle->count * sizeof(struct trail);
    struct trail *unsorted = xmemdup(bundle->trails, size, size);
    for (const struct trail *at = unsorted; at < unsorted + bundle->count; at++) {
        if (at->at.place == NO_ID) {
            *next++ = *at;
        } else {
            struct bundle *part = &parts.items[*bundle_slot(splitter, at)];
            part->trails[part->count++] = *at;
        }
    }
    free(unsorted);
    for (size_t i = 0; i < parts.count; i++)
        *bundle_slot(splitter, &parts.items[i].heaviest) = NO_ID;
    qsort_r(parts.items, parts.count, sizeof *parts.items, compare_bundles, splitter);
    return parts;
}

struct bundles trails_split_callers(struct trail_splitter *splitter, const struct bundle *bundle)
{
    for (struct trail *at = bundle->trails; at < bundle->trails + bundle->count; at++)
        at->at = blame_next(splitter->blame, at->at);
    return trails_split(splitter, bundle);
}
