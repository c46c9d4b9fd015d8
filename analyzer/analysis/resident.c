#include "analyzer/analysis/resident.h"

#include <string.h>

#include "analyzer/blame/library_code.h"

enum { SMALLEST_GAP_BYTES = 8 << 20, SMALLEST_STORY_BYTES = 16 << 20 };

static bool is_large_gap(int64_t larger, int64_t smaller)
{
    return larger - smaller >= SMALLEST_GAP_BYTES && larger - smaller >= smaller / 2;
}

/* RSS is read a moment apart from the heap, and any program that frees its data on the way out
 * leaves a gap just then. So a gap that the heap's own peak could explain must last. */
static bool is_passing(const struct profile *profile, size_t position)
{
    const struct snapshot *snapshot = &profile->snapshots.items[position];
    const struct snapshot *last = &profile->snapshots.items[profile->snapshots.count - 1];
    const struct snapshot *next = snapshot < last ? snapshot + 1 : last;
    int64_t peak_bytes = profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes;
    if (is_large_gap(snapshot->gauges[GAUGE_RSS], peak_bytes))
        return false;
    bool late = snapshot->time_ns >= last->time_ns - last->time_ns / 10;
    return !is_large_gap(next->gauges[GAUGE_RSS], next->heap_bytes) ||
           next->heap_bytes < snapshot->heap_bytes - snapshot->heap_bytes / 50 ||
           (late && last->heap_bytes < peak_bytes / 100);
}

static const struct snapshot *widest_gap(const struct profile *profile, bool with_arenas)
{
    const struct snapshot *widest = NULL;
    int64_t widest_bytes = profile->peak_rss_bytes / 4; /* Less is no part of the story. */
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        int64_t rss = snapshot->gauges[GAUGE_RSS];
        if (is_large_gap(rss, snapshot->heap_bytes) && rss - snapshot->heap_bytes > widest_bytes &&
            !is_passing(profile, i) &&
            (!with_arenas || snapshot->gauges[GAUGE_ALLOCATOR_KEPT] != UNMEASURED)) {
            widest = snapshot;
            widest_bytes = rss - snapshot->heap_bytes;
        }
    }
    return widest;
}

static struct resident_gap divide_gap(const struct snapshot *snapshot)
{
    const int64_t *gauges = snapshot->gauges;
    int64_t heap_bytes = snapshot->heap_bytes, rest = gauges[GAUGE_RSS] - heap_bytes;
    struct resident_gap gap = {GAP_AT_SNAPSHOT, rest, snapshot, {0}};
    int64_t *parts = gap.parts;
    parts[PART_SHARED] = gauges[GAUGE_RSS_SHARED] == UNMEASURED ? 0 : gauges[GAUGE_RSS_SHARED];
    parts[PART_FILE_BACKED] = gauges[GAUGE_RSS_FILE] - parts[PART_SHARED];
    if (gauges[GAUGE_ALLOCATOR_ALLOCATED] != UNMEASURED) {
        parts[PART_JEMALLOC_ROUNDING] = gauges[GAUGE_ALLOCATOR_ALLOCATED] - heap_bytes;
        parts[PART_JEMALLOC_FRAGMENTS] =
            gauges[GAUGE_ALLOCATOR_ACTIVE] - gauges[GAUGE_ALLOCATOR_ALLOCATED];
        parts[PART_JEMALLOC_UNRETURNED] =
            gauges[GAUGE_ALLOCATOR_RESIDENT] - gauges[GAUGE_ALLOCATOR_ACTIVE];
        parts[PART_OUTSIDE_JEMALLOC] = rest;
    } else {
        parts[PART_HEADERS] = snapshot->extra_bytes;
        if (gauges[GAUGE_ALLOCATOR_KEPT] != UNMEASURED)
            parts[PART_ARENAS] = gauges[GAUGE_ALLOCATOR_KEPT] - snapshot->extra_bytes;
        else
            parts[PART_MAIN_ARENA] =
                gauges[GAUGE_ALLOCATOR_BRK] - heap_bytes - snapshot->extra_bytes;
        parts[PART_OTHER_ANONYMOUS] = rest;
    }
    /* Each cause takes its share of what is left of the gap, so that the shares never exceed it. */
    for (int part = 0; part < GAP_PARTS; part++) {
        parts[part] = parts[part] < 0 ? 0 : parts[part] < rest ? parts[part] : rest;
        rest -= parts[part];
    }
    return gap;
}

struct resident_gap resident_gap_find(const struct profile *profile)
{
    if (profile->settings.pages_as_heap || !profile->settings.heap ||
        profile->attached_rss_bytes != UNMEASURED)
        return (struct resident_gap){.kind = GAP_NONE};
    const struct snapshot *widest = widest_gap(profile, true);
    if (!widest)
        widest = widest_gap(profile, false);
    if (widest)
        return divide_gap(widest);
    int64_t peak_bytes = profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes;
    int64_t peak_rss = profile->peak_rss_bytes;
    /* Otherwise the last reading of RSS may be from before the heap was touched. */
    bool saw_the_end = peak_rss != UNMEASURED && profile->ended.how != ENDED_UNKNOWN;
    if (saw_the_end && is_large_gap(peak_bytes, peak_rss))
        return (struct resident_gap){.kind = GAP_UNTOUCHED, .bytes = peak_bytes - peak_rss};
    if (peak_rss != UNMEASURED && is_large_gap(peak_rss, peak_bytes))
        return (struct resident_gap){.kind = GAP_UNSEEN, .bytes = peak_rss - peak_bytes};
    return (struct resident_gap){.kind = GAP_NONE};
}

bool resident_is_pinned(const struct profile *profile)
{
    const struct inspection *inspection = profile->inspection;
    return inspection && inspection->resident[RESIDENT_PINNED] >= SMALLEST_GAP_BYTES / 8 &&
           inspection->resident[RESIDENT_PINNED] >= inspection_resident_bytes(inspection) / 10;
}

bool resident_is_the_story(const struct profile *profile)
{
    const struct residency *residency = profile->residency;
    if (!residency || !profile->settings.heap)
        return false;
    struct residency_totals totals = residency_totals(profile);
    int64_t heap = totals.resident[SITE_HEAP], rest = residency->rss_bytes - heap;
    /* Every program has code. And free space that the peak explains is the heap's doing. */
    int64_t freed =
        profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes - residency->heap_bytes;
    freed = freed < 0 ? 0 : freed;
    rest -= totals.resident[SITE_CODE_AND_FILES];
    rest -= freed < totals.resident[SITE_ALLOCATOR] ? freed : totals.resident[SITE_ALLOCATOR];
    /* What was there before an attach is not what the user has come to see. */
    if (profile->attached_rss_bytes != UNMEASURED)
        rest = totals.resident[SITE_PRIVATE_MAPPING] + totals.resident[SITE_SHARED_MAPPING] +
               totals.resident[SITE_FILE_MAPPING];
    int64_t larger = rest > totals.untouched[SITE_HEAP] ? rest : totals.untouched[SITE_HEAP];
    return larger >= SMALLEST_STORY_BYTES && larger > heap;
}

bool untouched_is_large(const struct profile *profile)
{
    if (!profile->residency)
        return false;
    struct residency_totals totals = residency_totals(profile);
    return totals.untouched[SITE_HEAP] >= SMALLEST_STORY_BYTES &&
           totals.untouched[SITE_HEAP] >= totals.resident[SITE_HEAP] / 2;
}

/* The stack of a mapping ends in a note, whose caller made the call. */
static const char *mapping_module(const struct profile *profile, const struct site *site)
{
    uint32_t caller = profile->stacks.items[site->stack].caller;
    uint32_t module =
        caller ? profile->frames.items[profile->stacks.items[caller].frame].module : NO_ID;
    return module == NO_ID ? NULL : profile->modules.items[module].path;
}

static bool ends_in(const struct profile *profile, uint32_t stack, const char *wanted)
{
    const struct frame *frame =
        stack ? &profile->frames.items[profile->stacks.items[stack].frame] : NULL;
    const char *name = frame && frame->location_count
                           ? profile->locations.items[frame->first_location].function
                           : NULL;
    return name && strcmp(name, wanted) == 0;
}

static bool may_hide_blocks(const struct profile *profile, const struct run_time *run_time,
                            const struct site *site)
{
    /* Where this row is known to hold something else too, it has another note. */
    if (site->kind == SITE_UNEXPLAINED)
        return !run_time && ends_in(profile, site->stack, site_kind_notes[SITE_UNEXPLAINED]);
    return site->kind == SITE_PRIVATE_MAPPING &&
           !(run_time && is_run_time_core(run_time, mapping_module(profile, site))) &&
           !ends_in(profile, profile->stacks.items[site->stack].caller, "x_cgo_mmap"); /* Go's. */
}

struct weights weights_of_private_mappings(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    const struct run_time *run_time = find_run_time(profile);
    int64_t *values = xcalloc(profile->sites.count, sizeof *values);
    for (size_t i = 0; profile->residency && i < profile->residency->sites.count; i++) {
        const struct site_residency *row = &profile->residency->sites.items[i];
        if (may_hide_blocks(profile, run_time, &profile->sites.items[row->site]))
            values[row->site] += row->resident_bytes;
    }
    return weights_adopt(blame, METRIC_RESIDENT, values);
}
