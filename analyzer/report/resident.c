/* Why RSS is not the heap. */
#include "analyzer/analysis/resident.h"

#include "analyzer/report/parts.h"

enum { SMALLEST_PART_FRACTION = 50 };

#define TITLE "RSS is not the heap"
#define PAGES_TELL " ('massline run --pages-as-heap=yes' tells)"

static const char *const causes[GAP_PARTS] = {
    [PART_FILE_BACKED] = "file-backed: code, libraries and mapped files",
    [PART_JEMALLOC_ROUNDING] = "jemalloc's rounding to size classes, and its thread caches",
    [PART_JEMALLOC_FRAGMENTS] = "fragmentation: free space in jemalloc's partly used pages",
    [PART_JEMALLOC_UNRETURNED] = "freed pages that jemalloc has not yet returned, and its metadata",
    [PART_OUTSIDE_JEMALLOC] = "stacks, static data or direct mmap" PAGES_TELL,
    [PART_HEADERS] = "block headers and padding",
    [PART_MAIN_ARENA] = "freed, but kept in glibc's main arena: fragmentation, or not yet trimmed",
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

void print_resident_gap(struct terminal *terminal, const struct profile *profile)
{
    struct resident_gap gap = resident_gap_find(profile);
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
