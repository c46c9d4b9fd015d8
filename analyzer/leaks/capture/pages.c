#include "analyzer/leaks/capture/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/pagemap.h"

enum {
    PAGES_PER_QUERY = 512,
    /* Of shared memory that the process has not mapped in. Read through the process, it becomes
     * resident there. */
    MOST_BYTES_FROM_FILES = 1 << 30,
    MOST_BYTES_FAULTED_IN = 16 << 20,
};

struct page_reader {
    struct capture *capture;
    batch_visitor *visit;
    void *context;
    uintptr_t page_size;
    uintptr_t *words;
    uint64_t bytes_from_files, bytes_faulted_in;

    const struct area *area;
    bool wants_data;
    uintptr_t read_to;                 /* All of the area before this has been seen to. */
    const struct mapping *file_source; /* The shared mapping for which `file` was opened. */
    int file;
};

struct page_reader *page_reader_new(struct capture *capture, batch_visitor *visit, void *context)
{
    struct page_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct page_reader){
        capture, visit, context, (uintptr_t)getpagesize(), xmalloc(BATCH_BYTES), .file = -1};
    return reader;
}

void page_reader_free(struct page_reader *reader)
{
    if (reader->file >= 0)
        close(reader->file);
    free(reader->words);
    free(reader);
}

/* The next multiple of `step` after the address, unless `end` comes first. */
static uintptr_t next_boundary(uintptr_t address, uintptr_t step, uintptr_t end)
{
    return end - address < step - address % step ? end : address - address % step + step;
}

static void note_gap(const struct page_reader *reader, uintptr_t address, const char *why)
{
    struct graph_facts *facts = &reader->capture->graph->facts;
    const char *name = reader->area->mapping->name;
    if (!facts->gap[0])
        snprintf(facts->gap, sizeof facts->gap, "%.100s at %#" PRIxPTR " %s",
                 name[0] ? name : "memory", address, why);
}

static bool read_entries(const struct page_reader *reader, uintptr_t address, uint64_t *entries,
                         size_t count)
{
    return pread(reader->capture->pagemap, entries, count * sizeof *entries,
                 (off_t)(address / reader->page_size * sizeof *entries)) ==
           (ssize_t)(count * sizeof *entries);
}

/* A page that cannot be read and is not present has only a marker, as a guard page does. */
static void read_page_by_page(struct page_reader *reader, struct address_range batch)
{
    for (uintptr_t at = batch.start, end; at < batch.end; at = end) {
        uint64_t entry = 0;
        end = next_boundary(at, reader->page_size, batch.end);
        if (!remote_read_protected(&reader->capture->remote, at,
                                   (char *)reader->words + (at - batch.start), end - at) &&
            (!read_entries(reader, at, &entry, 1) || entry >> BIT_PRESENT & 1))
            note_gap(reader, at, "cannot be read");
    }
}

static void read_from_process(struct page_reader *reader, struct address_range range,
                              bool is_mapped)
{
    for (struct address_range batch = {.end = range.start}; batch.end < range.end;) {
        batch = (struct address_range){batch.end, next_boundary(batch.end, BATCH_BYTES, range.end)};
        /* Only the slower way never waits for a userfaultfd's handler, which is stopped too. */
        if (!(is_mapped && reader->area->mapping->is_readable ? remote_read
                                                              : remote_read_protected)(
                &reader->capture->remote, batch.start, reader->words, batch.end - batch.start))
            read_page_by_page(reader, batch);
        reader->visit(batch, reader->words, reader->context);
    }
}

/* Reaching anonymous or deleted files takes root's powers. */
static bool open_shared_file(struct page_reader *reader)
{
    const struct mapping *mapping = reader->area->mapping;
    if (reader->file_source == mapping)
        return reader->file >= 0;
    if (reader->file >= 0)
        close(reader->file);
    struct stat status;
    char *path =
        loaded_file_path(&reader->capture->remote, &(struct loaded_file){.first = mapping});
    reader->file_source = mapping;
    reader->file = path && stat(path, &status) == 0 && S_ISREG(status.st_mode)
                       ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                       : -1;
    free(path);
    return reader->file >= 0;
}

/* The file's holes are skipped. */
static void read_from_file(struct page_reader *reader, struct address_range range)
{
    const struct mapping *mapping = reader->area->mapping;
    const uintptr_t base = mapping->range.start - mapping->offset;
    for (uintptr_t at = range.start, end; at < range.end; at = end) {
        off_t data = lseek(reader->file, (off_t)(at - base), SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            return;
        at = data < 0 ? at : (base + (uintptr_t)data) & -(uintptr_t)WORD;
        if (at >= range.end)
            return;
        end = next_boundary(at, BATCH_BYTES, range.end);
        ssize_t count = pread(reader->file, reader->words, end - at, (off_t)(at - base));
        if (count < 0 || (reader->bytes_from_files += end - at) > MOST_BYTES_FROM_FILES) {
            note_gap(reader, at,
                     count < 0 ? "cannot be read" : "has too much that is not resident");
            return;
        }
        if (count < WORD)
            return;
        reader->visit((struct address_range){at, at + (size_t)count / WORD * WORD}, reader->words,
                      reader->context);
    }
}

/* Shared memory holds data even where the process has no page: the kernel may have evicted that,
 * and a fork does not pass it on. */
static void read_absent_pages_before(struct page_reader *reader, uintptr_t end)
{
    struct address_range range = {reader->read_to, end};
    if (!reader->area->mapping->is_shared || range.start >= range.end)
        return;
    if (open_shared_file(reader)) {
        read_from_file(reader, range);
    } else if (range.end - range.start <= MOST_BYTES_FAULTED_IN - reader->bytes_faulted_in) {
        reader->bytes_faulted_in += range.end - range.start;
        read_from_process(reader, range, false);
    } else {
        note_gap(reader, range.start, "is shared and not resident, so only root can read it");
    }
}

static void read_written(struct page_reader *reader, struct address_range range)
{
    if (!reader->wants_data || range.start == range.end)
        return;
    read_absent_pages_before(reader, range.start);
    read_from_process(reader, range, true);
    reader->read_to = range.end;
}

static void note_resident(struct page_reader *reader, struct address_range range, bool is_file)
{
    struct capture *capture = reader->capture;
    struct resident_run run = {range, reader->area->use, is_file};
    struct resident_run *last =
        capture->resident.count ? &capture->resident.items[capture->resident.count - 1] : NULL;
    if (last && last->range.end == range.start && last->use == run.use && last->is_file == is_file)
        last->range.end = range.end;
    else
        array_push(&capture->resident, run);
}

/* A private page that is still the file's was never written. */
static void visit_pages(struct page_reader *reader, struct address_range range)
{
    const struct mapping *mapping = reader->area->mapping;
    const uintptr_t size = reader->page_size;
    uint64_t entries[PAGES_PER_QUERY];
    if (!read_entries(reader, range.start, entries,
                      (range.end - 1) / size - range.start / size + 1)) {
        reader->capture->has_missed_pages = true;
        return;
    }
    struct address_range written = {0}, page = {.end = range.start};
    for (const uint64_t *entry = entries; page.end < range.end; entry++) {
        page = (struct address_range){page.end, next_boundary(page.end, size, range.end)};
        bool is_present = *entry >> BIT_PRESENT & 1, is_file = *entry >> BIT_FILE & 1;
        if (is_present && (is_file || *entry >> BIT_EXCLUSIVE & 1 || mapping->shares_pages))
            note_resident(reader, page, is_file);
        bool is_swapped = *entry >> BIT_SWAPPED & 1 && !(*entry >> BIT_GUARD & 1);
        if (!(is_present || is_swapped) || (is_file && !mapping->is_shared))
            continue;
        if (page.start != written.end) {
            read_written(reader, written);
            written.start = page.start;
        }
        written.end = page.end;
    }
    read_written(reader, written);
}

static uintptr_t skip_untouched(const struct page_reader *reader, uintptr_t start, uintptr_t end)
{
    const uintptr_t mask = reader->page_size - 1;
    uintptr_t first = pagemap_first_page(
        reader->capture->pagemap, (struct address_range){start & ~mask, (end + mask) & ~mask});
    return first > start ? first : start;
}

void page_reader_visit(struct page_reader *reader, const struct area *area, bool wants_data)
{
    const uintptr_t end = area->range.end, step = PAGES_PER_QUERY * reader->page_size;
    reader->area = area;
    reader->wants_data = wants_data;
    reader->read_to = area->range.start;
    for (uintptr_t at = area->range.start;
         area->mapping->has_pages && at < end && (at = skip_untouched(reader, at, end)) < end;
         at = next_boundary(at, step, end))
        visit_pages(reader, (struct address_range){at, next_boundary(at, step, end)});
    if (wants_data)
        read_absent_pages_before(reader, end);
}
