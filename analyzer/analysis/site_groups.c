#include "analyzer/analysis/site_groups.h"

#include <string.h>

struct group_splitter group_splitter_start(const struct blame *blame, const struct weights *weights,
                                           bool weightless)
{
    const struct profile *profile = blame->profile;
    size_t scratch_size = blame->index.functions.count * sizeof(uint32_t);
    struct group_splitter splitter = {
        .blame = blame,
        .values = weights->values,
        .all = {.cursors = xmalloc(profile->sites.count * sizeof(struct site_cursor)),
                .value = weights->total},
        .group_of_function = memset(xmalloc(scratch_size), 0xFF, scratch_size),
    };
    for (uint32_t site = 0; site < profile->sites.count; site++)
        if (weights->values[site] || (weightless && blame->included[site]))
            splitter.all.cursors[splitter.all.count++] =
                (struct site_cursor){site, blame_first(blame, profile->sites.items[site].stack)};
    return splitter;
}

void group_splitter_free(struct group_splitter *splitter)
{
    free(splitter->all.cursors);
    free(splitter->group_of_function);
}

static uint32_t *group_slot(const struct group_splitter *splitter,
                            const struct site_cursor *site_cursor)
{
    return &splitter->group_of_function[splitter->blame->call_sites[site_cursor->at.call_site]
                                            .function];
}

/* Ties go by name, so that the order does not depend on addresses or on threads' timing. */
static int compare_groups(const void *left, const void *right, void *splitter)
{
    const struct blame *blame = ((const struct group_splitter *)splitter)->blame;
    const struct site_group *a = left;
    const struct site_group *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return strcmp(blame_function_name(blame, a->heaviest.at.call_site),
                  blame_function_name(blame, b->heaviest.at.call_site));
}

static struct site_groups measure_groups(struct group_splitter *splitter,
                                         const struct site_group *group)
{
    ARRAY(struct site_group) parts = {0};
    for (const struct site_cursor *at = group->cursors; at < group->cursors + group->count; at++) {
        if (at->at.call_site == NO_ID)
            continue;
        uint32_t *slot = group_slot(splitter, at);
        if (*slot >= parts.count) {
            *slot = (uint32_t)parts.count;
            array_push(&parts, (struct site_group){.heaviest = *at});
        }
        struct site_group *part = &parts.items[*slot];
        part->count++;
        part->value += splitter->values[at->site];
        if (splitter->values[at->site] > splitter->values[part->heaviest.site])
            part->heaviest = *at;
    }
    return (struct site_groups){parts.items, parts.count};
}

struct site_groups group_split(struct group_splitter *splitter, const struct site_group *group)
{
    struct site_groups parts = measure_groups(splitter, group);
    if (!parts.count)
        return parts;
    struct site_cursor *next = group->cursors;
    for (size_t i = 0; i < parts.count; i++) {
        parts.items[i].cursors = next;
        next += parts.items[i].count;
        parts.items[i].count = 0;
    }
    size_t size = group->count * sizeof(struct site_cursor);
    struct site_cursor *unsorted = xmemdup(group->cursors, size, size);
    for (const struct site_cursor *at = unsorted; at < unsorted + group->count; at++) {
        if (at->at.call_site == NO_ID) {
            *next++ = *at;
        } else {
            struct site_group *part = &parts.items[*group_slot(splitter, at)];
            part->cursors[part->count++] = *at;
        }
    }
    free(unsorted);
    for (size_t i = 0; i < parts.count; i++)
        *group_slot(splitter, &parts.items[i].heaviest) = NO_ID;
    qsort_r(parts.items, parts.count, sizeof *parts.items, compare_groups, splitter);
    return parts;
}

struct site_groups group_split_callers(struct group_splitter *splitter,
                                       const struct site_group *group)
{
    for (struct site_cursor *at = group->cursors; at < group->cursors + group->count; at++)
        at->at = blame_next(splitter->blame, at->at);
    return group_split(splitter, group);
}
