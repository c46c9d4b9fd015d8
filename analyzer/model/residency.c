#include "analyzer/model/residency.h"

#include <string.h>

#include "analyzer/model/profile.h"

const char *const site_kind_notes[SITE_KINDS] = {
    [SITE_PRIVATE_MAPPING] = "[private mapping]",
    [SITE_SHARED_MAPPING] = "[shared memory]",
    [SITE_FILE_MAPPING] = "[mapped file]",
    [SITE_ALLOCATOR] = "[allocator's rounding and free space]",
    [SITE_STACKS] = "[thread stacks]",
    [SITE_STATIC_DATA] = "[static data]",
    [SITE_CODE_AND_FILES] = "[code and files]",
    [SITE_OTHER_SHARED] = "[other shared memory]",
    [SITE_UNEXPLAINED] = "[unexplained]",
};

bool is_mapping_note(const char *text)
{
    for (enum site_kind kind = SITE_PRIVATE_MAPPING; site_kind_is_mapping(kind); kind++)
        if (strcmp(text, site_kind_notes[kind]) == 0)
            return true;
    return false;
}

struct residency_totals residency_totals(const struct profile *profile)
{
    struct residency_totals totals = {0};
    for (size_t i = 0; i < profile->residency->sites.count; i++) {
        const struct site_residency *row = &profile->residency->sites.items[i];
        enum site_kind kind = profile->sites.items[row->site].kind;
        totals.resident[kind] += row->resident_bytes;
        totals.untouched[kind] += row->untouched_bytes;
    }
    return totals;
}

uint32_t profile_heap_sites(const struct profile *profile)
{
    size_t count = profile->sites.count;
    while (count > 0 && profile->sites.items[count - 1].kind != SITE_HEAP)
        count--;
    return (uint32_t)count;
}

void profile_add_heap_sites(struct profile *profile, const struct site *sites, size_t count)
{
    uint32_t first = profile_heap_sites(profile);
    if (count == 0)
        return;
    array_reserve(&profile->sites, profile->sites.count + count);
    struct site *place = profile->sites.items + first;
    memmove(place + count, place, (profile->sites.count - first) * sizeof *place);
    memcpy(place, sites, count * sizeof *place);
    profile->sites.count += count;
    for (size_t i = 0; i < profile->mapped.changes.count; i++)
        profile->mapped.changes.items[i].site += (uint32_t)count;
    for (size_t i = 0; profile->residency && i < profile->residency->sites.count; i++)
        if (profile->residency->sites.items[i].site >= first)
            profile->residency->sites.items[i].site += (uint32_t)count;
}

void mapped_apply_changes(const struct profile *profile, size_t first, size_t end,
                          int64_t *site_bytes)
{
    for (size_t i = 0; i < profile->mapped.changes.count; i++) {
        const struct mapped_change *change = &profile->mapped.changes.items[i];
        if (change->snapshot >= first && change->snapshot < end)
            site_bytes[change->site] += change->bytes;
    }
}

static bool changes_are_sound(const struct profile *profile, int64_t largest)
{
    int64_t *site_bytes = xcalloc(profile->sites.count, sizeof *site_bytes), total = 0;
    const struct mapped_change *changes = profile->mapped.changes.items;
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < profile->mapped.changes.count; i++) {
        struct mapped_change change = changes[i];
        is_sound = change.site < profile->sites.count &&
                   site_kind_is_mapping(profile->sites.items[change.site].kind) &&
                   change.snapshot < profile->snapshots.count &&
                   (i == 0 || change.snapshot >= changes[i - 1].snapshot) &&
                   change.bytes >= -site_bytes[change.site] && change.bytes <= largest - total;
        if (is_sound) {
            site_bytes[change.site] += change.bytes;
            total += change.bytes;
        }
    }
    free(site_bytes);
    return is_sound;
}

static bool adds_within(int64_t *sum, int64_t value, int64_t largest)
{
    return value >= 0 && value <= largest - *sum && (*sum += value) >= 0;
}

bool residency_is_sound(const struct profile *profile, int64_t largest_figure)
{
    uint32_t heap_sites = profile_heap_sites(profile);
    for (size_t i = 0; i < profile->sites.count; i++)
        if ((unsigned)profile->sites.items[i].kind >= (i < heap_sites ? 1 : SITE_KINDS))
            return false;
    for (size_t i = 0; heap_sites < profile->sites.count && i < profile->changes.count; i++)
        if (profile->changes.items[i].site >= heap_sites)
            return false;
    const struct residency *residency = profile->residency;
    int64_t resident = 0, untouched = 0, swapped = 0;
    for (size_t i = 0; residency && i < residency->sites.count; i++) {
        const struct site_residency *row = &residency->sites.items[i];
        if (row->site >= profile->sites.count ||
            !adds_within(&resident, row->resident_bytes, largest_figure) ||
            !adds_within(&untouched, row->untouched_bytes, largest_figure) ||
            !adds_within(&swapped, row->swapped_bytes, largest_figure))
            return false;
    }
    return (!residency || resident == residency->rss_bytes) &&
           changes_are_sound(profile, largest_figure);
}

void residency_free(struct residency *residency)
{
    if (residency)
        array_free(&residency->sites);
    free(residency);
}
