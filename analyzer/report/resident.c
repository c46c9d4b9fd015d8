/* Why RSS is not the heap. */
#include "analyzer/render/chart.h"
#include "analyzer/report/parts.h"

enum { SMALLEST_GAP_BYTES = 8 << 20, SMALLEST_PART_FRACTION = 50 };

/* The gap is handed out part by part, so that the parts never exceed it. */
struct explanation {
    struct terminal *terminal;
    int64_t gap_bytes, unexplained_bytes;
};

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

static const struct snapshot *widest_gap(const struct profile *profile)
{
    const struct snapshot *widest = NULL;
    int64_t widest_bytes = profile->peak_rss_bytes / 4; /* Less is no part of the story. */
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &profile->snapshots.items[i];
        int64_t rss = snapshot->gauges[GAUGE_RSS];
        if (is_large_gap(rss, snapshot->heap_bytes) && rss - snapshot->heap_bytes > widest_bytes &&
            !is_passing(profile, i)) {
            widest = snapshot;
            widest_bytes = rss - snapshot->heap_bytes;
        }
    }
    return widest;
}

static void explain(struct explanation *explanation, int64_t bytes, const char *cause)
{
    if (bytes > explanation->unexplained_bytes)
        bytes = explanation->unexplained_bytes;
    if (bytes <= 0)
        return;
    explanation->unexplained_bytes -= bytes;
    if (bytes < explanation->gap_bytes / SMALLEST_PART_FRACTION)
        return;
    terminal_print(explanation->terminal, STYLE_STRONG, "%12s  ", text_bytes(bytes).text);
    terminal_paragraph(explanation->terminal, STYLE_PLAIN, "%s", cause);
}

static void explain_jemalloc(struct explanation *explanation, const struct snapshot *snapshot)
{
    const int64_t *gauges = snapshot->gauges;
    explain(explanation, gauges[GAUGE_ALLOCATOR_ALLOCATED] - snapshot->heap_bytes,
            "jemalloc's rounding to size classes, and its thread caches");
    explain(explanation, gauges[GAUGE_ALLOCATOR_ACTIVE] - gauges[GAUGE_ALLOCATOR_ALLOCATED],
            "fragmentation: free space in jemalloc's partly used pages");
    explain(explanation, gauges[GAUGE_ALLOCATOR_RESIDENT] - gauges[GAUGE_ALLOCATOR_ACTIVE],
            "freed pages that jemalloc has not yet returned, and its metadata");
}

static void explain_snapshot(struct terminal *terminal, const struct snapshot *snapshot)
{
    const int64_t *gauges = snapshot->gauges;
    int64_t gap_bytes = gauges[GAUGE_RSS] - snapshot->heap_bytes;
    struct explanation explanation = {terminal, gap_bytes, gap_bytes};
    print_heading(terminal, "RSS is not the heap", "at %s, %s was resident for %s of heap",
                  text_duration(snapshot->time_ns).text, text_bytes(gauges[GAUGE_RSS]).text,
                  text_bytes(snapshot->heap_bytes).text);
    explain(&explanation, gauges[GAUGE_RSS_FILE], "file-backed: code, libraries and mapped files");
    if (gauges[GAUGE_ALLOCATOR_ALLOCATED] != UNMEASURED) {
        explain_jemalloc(&explanation, snapshot);
        explain(&explanation, gap_bytes,
                "stacks, static data or direct mmap ('massline run --pages-as-heap=yes' tells)");
        return;
    }
    explain(&explanation, snapshot->extra_bytes, "block headers and padding");
    explain(&explanation,
            gauges[GAUGE_ALLOCATOR_BRK] - snapshot->heap_bytes - snapshot->extra_bytes,
            "freed, but kept in glibc's main arena: fragmentation, or not yet trimmed");
    explain(&explanation, gap_bytes,
            "other anonymous memory: direct mmap, stacks, static data, or freed blocks that the "
            "allocator keeps ('massline run --pages-as-heap=yes' tells)");
}

void print_resident_gap(struct terminal *terminal, const struct profile *profile)
{
    if (profile->settings.pages_as_heap || !profile->settings.heap)
        return;
    int64_t peak_bytes = profile->snapshots.items[profile_peak_snapshot(profile)].heap_bytes;
    int64_t peak_rss = profile->peak_rss_bytes;
    /* Otherwise the last reading of RSS may be from before the heap was touched. */
    bool saw_the_end = peak_rss != UNMEASURED && profile->ended.how != ENDED_UNKNOWN;
    const struct snapshot *widest = widest_gap(profile);
    if (widest)
        explain_snapshot(terminal, widest);
    else if (saw_the_end && is_large_gap(peak_bytes, peak_rss))
        print_heading(terminal, "RSS is not the heap",
                      "it peaked at %s, so at least %s of the heap was never touched",
                      text_bytes(peak_rss).text, text_bytes(peak_bytes - peak_rss).text);
    else if (peak_rss != UNMEASURED && is_large_gap(peak_rss, peak_bytes))
        print_heading(terminal, "RSS is not the heap",
                      "it peaked %s above the heap's peak, between two snapshots: direct mmap, "
                      "stacks or mapped files ('massline run --pages-as-heap=yes' tells)",
                      text_bytes(peak_rss - peak_bytes).text);
}
