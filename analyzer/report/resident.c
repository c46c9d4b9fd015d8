/* Why RSS is not the heap. */
#include "analyzer/analysis/resident.h"

#include "analyzer/report/report.h"
#include <string.h>

enum { SMALLEST_PART_FRACTION = 50 };

#define TITLE "RSS is not the heap"
#define PAGES_TELL " (--metric=resident tells)"

static const char *const causes[GAP_PARTS] = {
    [PART_FILE_BACKED] = "file-backed: code, libraries and mapped files",
    [PART_SHARED] = "shared memory",
    [PART_JEMALLOC_ROUNDING] = "jemalloc's rounding to size classes, and its thread caches",
    [PART_JEMALLOC_FRAGMENTS] = "fragmentation: free space in jemalloc's partly used pages",
    [PART_JEMALLOC_UNRETURNED] = "freed pages that jemalloc has not yet returned, and its metadata",
    [PART_OUTSIDE_JEMALLOC] = "stacks, static data or direct mmap" PAGES_TELL,
    [PART_HEADERS] = "block headers and padding",
    [PART_MAIN_ARENA] = "freed, but kept in glibc's main arena: fragmentation, or not yet trimmed",
    [PART_ARENAS] = "free space in glibc's arenas, those of threads included: fragmentation, or "
                    "not yet trimmed (--leak-check=yes tells which, and what pins it)",
    [PART_OTHER_ANONYMOUS] = "other anonymous memory: direct mmap, stacks, static data, or freed "
                             "blocks that the allocator keeps" PAGES_TELL,
};

static void print_parts(struct terminal *terminal, const struct resident_gap *gap)
{
    const struct snapshot *snapshot = gap->snapshot;
    print_heading(terminal, TITLE, "at %s, %s was resident for %s of heap",
                  text_duration(snapshot->time_ns).text,
                  text_bytes(snapshot->gauges[GAUGE_RSS]).text,
                  text_bytes(snapshot->heap_bytes).text);
    for (int part = 0; part < GAP_PARTS; part++) {
        if (gap->parts[part] < gap->bytes / SMALLEST_PART_FRACTION)
            continue;
        terminal_print(terminal, STYLE_STRONG, "%12s  ", text_bytes(gap->parts[part]).text);
        terminal_paragraph(terminal, STYLE_PLAIN, "%s", causes[part]);
    }
}

static void print_inspected(struct terminal *terminal, const struct profile *profile)
{
    bool is_glibc = profile->allocator && strcmp(profile->allocator, "glibc") == 0;
    const char *const meanings[RESIDENT_PARTS] = {
        [RESIDENT_LIVE] = "live blocks",
        [RESIDENT_ROUNDING] = "the allocator's rounding and headers",
        [RESIDENT_FREE_PAGES] =
            is_glibc ? "free pages, which malloc_trim(0) would return"
                     : "free pages that the allocator has not yet returned, and its own records",
        [RESIDENT_ARENA_TOPS] = ("free pages at the top of threads' arenas, which malloc_trim "
                                 "leaves; MALLOC_ARENA_MAX=1 avoids them"),
        [RESIDENT_PINNED] = "free space on pages that live blocks pin (--metric=pinned)",
        [RESIDENT_MAPPINGS] = "other mappings: static data and direct mmap",
        [RESIDENT_STACKS] = "stacks",
        [RESIDENT_FILES] = "files: code, libraries and mapped files"};
    int64_t total = inspection_resident_bytes(profile->inspection);
    print_heading(terminal, "RSS at the inspection", "%s", text_bytes(total).text);
    for (int part = 0; part < RESIDENT_PARTS; part++) {
        int64_t bytes = profile->inspection->resident[part];
        if (bytes <= total / SMALLEST_PART_FRACTION / 10)
            continue;
        terminal_print(terminal, STYLE_STRONG, "%12s  ", text_bytes(bytes).text);
        terminal_paragraph(terminal, STYLE_PLAIN, "%s", meanings[part]);
    }
}

void print_resident_gap(struct terminal *terminal, const struct profile *profile)
{
    struct resident_gap gap = resident_gap_find(profile);
    if (profile->inspection)
        print_inspected(terminal, profile);
    /* The inspection's breakdown is more exact, unless the gap had closed by then. */
    if (profile->inspection && gap.kind == GAP_AT_SNAPSHOT &&
        inspection_resident_bytes(profile->inspection) -
                profile->inspection->resident[RESIDENT_LIVE] >
            gap.bytes / 2)
        return;
    if (gap.kind == GAP_AT_SNAPSHOT)
        print_parts(terminal, &gap);
    else if (gap.kind == GAP_UNTOUCHED)
        print_heading(terminal, TITLE,
                      "it peaked at %s, so at least %s of the heap was never touched",
                      text_bytes(profile->peak_rss_bytes).text, text_bytes(gap.bytes).text);
    else if (gap.kind == GAP_UNSEEN)
        print_heading(terminal, TITLE,
                      "it peaked %s above the heap's peak, between two snapshots: direct mmap, "
                      "stacks or mapped files" PAGES_TELL,
                      text_bytes(gap.bytes).text);
}

char *reading_remark(const struct profile *profile)
{
    const struct residency *residency = profile->residency;
    int64_t highest = profile->peak_rss_bytes > residency->rss_bytes ? profile->peak_rss_bytes
                                                                     : residency->rss_bytes;
    char *swap = residency->swap_bytes
                     ? xasprintf("; %s more was in swap", text_bytes(residency->swap_bytes).text)
                     : xstrdup("");
    char *remark = xasprintf("at %s, which is %s of RSS at its highest%s",
                             text_duration(residency->time_ns).text,
                             text_percent(residency->rss_bytes, highest).text, swap);
    free(swap);
    return remark;
}

char *reconciliation_text(const struct profile *profile)
{
    const struct residency *residency = profile->residency;
    struct residency_totals totals = residency_totals(profile);
    const int64_t *resident = totals.resident;
    const struct {
        int64_t bytes;
        const char *words;
    } parts[] = {
        {resident[SITE_ALLOCATOR], "more held by the allocator"},
        {resident[SITE_PRIVATE_MAPPING] + resident[SITE_FILE_MAPPING], "mapped"},
        {resident[SITE_SHARED_MAPPING] + resident[SITE_OTHER_SHARED], "shared"},
    };
    int64_t rest = residency->rss_bytes - resident[SITE_HEAP];
    char *text = resident[SITE_HEAP] < residency->heap_bytes - residency->heap_bytes / 100
                     ? xasprintf("%s of %s requested", text_bytes(resident[SITE_HEAP]).text,
                                 text_bytes(residency->heap_bytes).text)
                     : xasprintf("%s requested", text_bytes(resident[SITE_HEAP]).text);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (parts[i].bytes <= residency->rss_bytes / 100)
            continue;
        text =
            reconcat(text, text, " + ", text_bytes(parts[i].bytes).text, " ", parts[i].words, NULL);
        rest -= parts[i].bytes;
    }
    return reconcat(text, text, " + ", text_bytes(rest).text, " other", NULL);
}
