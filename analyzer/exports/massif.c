/* A Massif file. Its trees keep Massif's frames and names, but for --alloc-fn. */
#include "analyzer/formats/massif/massif.h"
#include "analyzer/exports/exports.h"

/* Snapshots without sites cannot be filtered, and overheads are not known by site. */
static void keep_included_sites(struct profile *profile, const bool *included)
{
    size_t snapshot_count = 0;
    size_t change_count = 0;
    int64_t heap_bytes = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        struct snapshot snapshot = profile->snapshots.items[i];
        if (!snapshot.has_sites && i > 0)
            continue;
        size_t first = change_count;
        for (size_t at = 0; at < snapshot.change_count; at++) {
            struct change change = profile->changes.items[snapshot.first_change + at];
            if (included[change.site]) {
                heap_bytes += change.bytes;
                profile->changes.items[change_count++] = change;
            }
        }
        snapshot.first_change = first;
        snapshot.change_count = change_count - first;
        snapshot.heap_bytes = heap_bytes;
        snapshot.extra_bytes = snapshot.stacks_bytes = 0;
        profile->snapshots.items[snapshot_count++] = snapshot;
    }
    profile->snapshots.count = snapshot_count;
    profile->changes.count = change_count;
}

static void keep_one_tree(struct profile *profile, const struct weights *weights)
{
    profile->snapshots.count = profile->changes.count = 0;
    profile->settings.time_unit = TIME_BYTES;
    struct snapshot *start = profile_add_snapshot(profile);
    start->time_bytes = 0;
    start->has_sites = true;
    struct snapshot *tree = profile_add_snapshot(profile);
    tree->time_bytes = tree->heap_bytes = weights->total;
    tree->peak = tree->detailed = tree->has_sites = true;
    for (uint32_t site = 0; site < profile->sites.count; site++)
        if (weights->values[site])
            array_push(&profile->changes, (struct change){site, weights->values[site]});
    tree->change_count = profile->changes.count;
}

void export_massif(struct profile *profile, const struct blame *blame,
                   const struct weights *weights, FILE *stream)
{
    const struct option_list *alloc_fns = &blame->selectors->alloc_fns;
    if (weights || blame->filtered || alloc_fns->count)
        profile->massif_source = NULL;
    for (size_t i = 0; i < alloc_fns->count; i++)
        array_push(&profile->settings.alloc_fns, alloc_fns->items[i]);
    if (weights)
        keep_one_tree(profile, weights);
    else if (blame->filtered)
        keep_included_sites(profile, blame->included);
    massif_write(profile, stream);
}
