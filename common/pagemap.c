#include "common/pagemap.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>

#include "common/bounded_text.h"
#include "common/system_call.h"

/* The kernel's PAGEMAP_SCAN, which the headers of Debian 12 lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, runs, run_count, max_pages;
    uint64_t inverted, all_of, any_of, returned;
};

struct scan_run {
    uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct scan_request)
enum { IS_PRESENT = 1 << 3, IS_SWAPPED = 1 << 4, IS_ZERO_PAGE = 1 << 5, IS_GUARD = 1 << 8 };

enum {
    TEXT_BYTES = 8 << 10,
    LINE_BYTES = 512,
    RUNS = 512,
    ENTRIES = 2048,
    SCAN_AHEAD_BYTES = 16 << 20
};

struct walk {
    struct page_visitor visitor;
    long pagemap;
    uint64_t page_size;
    bool has_failed;

    /* `categories` is 0 if the kernel does not scan. `runs` tells of the pages below `scanned`. */
    uint64_t categories, scanned;
    long run_count, next_run;

    /* The mapping at hand, and what smaps has said of it. */
    struct proc_mapping mapping;
    uint64_t rss, shared;

    char path[64], text[TEXT_BYTES], line[LINE_BYTES];
    union {
        struct scan_run runs[RUNS];
        uint64_t entries[ENTRIES];
    };
};

static_assert(sizeof(struct walk) <= PAGEMAP_BUFFER_BYTES, "the caller provides the room");

static long open_in(struct walk *walk, const char *folder, const char *name)
{
    struct bounded_text text = bounded_start(walk->path, sizeof walk->path);
    bounded_add(&text, folder);
    bounded_add(&text, name);
    return system_call(SYS_openat, AT_FDCWD, walk->path, O_RDONLY | O_CLOEXEC);
}

static struct scan_request request_for(uint64_t start, uint64_t end, struct scan_run *runs,
                                       size_t count, uint64_t categories)
{
    return (struct scan_request){.size = sizeof(struct scan_request),
                                 .start = start,
                                 .end = end,
                                 .runs = (uintptr_t)runs,
                                 .run_count = count,
                                 .inverted = IS_ZERO_PAGE,
                                 .all_of = IS_ZERO_PAGE,
                                 .any_of = IS_PRESENT | IS_SWAPPED,
                                 .returned = categories};
}

uintptr_t pagemap_first_page(int pagemap, struct address_range pages)
{
    struct scan_run first = {0};
    struct scan_request request = request_for(pages.start, pages.end, &first, 1, IS_PRESENT);
    request.max_pages = 1;
    long count = system_call(SYS_ioctl, pagemap, SCAN_PAGES, &request);
    return count < 0 ? pages.start : count > 0 ? first.start : pages.end;
}

/* Returns the number of runs, or a negative errno. */
static long scan(struct walk *walk, uint64_t start, uint64_t end)
{
    struct scan_request request = request_for(start, end, walk->runs, RUNS, walk->categories);
    walk->run_count = system_call(SYS_ioctl, walk->pagemap, SCAN_PAGES, &request);
    walk->next_run = 0;
    walk->scanned = walk->run_count == RUNS ? walk->runs[RUNS - 1].end : end;
    return walk->run_count;
}

/* Guards are known from Linux 6.15 on. */
static void choose_categories(struct walk *walk)
{
    walk->categories = IS_PRESENT | IS_SWAPPED | IS_GUARD;
    if (scan(walk, 0, walk->page_size) < 0)
        walk->categories = IS_PRESENT | IS_SWAPPED;
    if (walk->run_count < 0 && scan(walk, 0, walk->page_size) < 0)
        walk->categories = 0;
}

/* One call serves many small mappings. The kernel refuses a range that ends past the user's. */
static void scan_from(struct walk *walk, uint64_t start)
{
    uint64_t end = walk->mapping.range.end;
    if (end - start >= SCAN_AHEAD_BYTES || scan(walk, start, start + SCAN_AHEAD_BYTES) < 0)
        walk->has_failed |= scan(walk, start, end) < 0 && walk->run_count != -EFAULT;
}

static void scan_mapping(struct walk *walk)
{
    for (struct address_range rest = walk->mapping.range; rest.start < rest.end;) {
        if (walk->next_run >= walk->run_count) {
            rest.start = walk->scanned > rest.start ? walk->scanned : rest.start;
            if (rest.start < rest.end)
                scan_from(walk, rest.start);
            continue;
        }
        const struct scan_run *run = &walk->runs[walk->next_run];
        struct address_range pages = {run->start > rest.start ? run->start : rest.start,
                                      run->end < rest.end ? run->end : rest.end};
        if (pages.start < pages.end)
            walk->visitor.pages(walk->visitor.context, pages,
                                run->categories & IS_GUARD     ? PAGE_GUARD
                                : run->categories & IS_SWAPPED ? PAGE_SWAPPED
                                                               : PAGE_RESIDENT);
        walk->next_run += run->end <= rest.end;
        rest.start = pages.end > rest.start ? pages.end : rest.start;
    }
}

/* An entry does not tell the zero page from one that a fork has left shared. So such pages count
 * only as far as smaps has seen shared ones. smaps also says when to stop. */
static void read_entries(struct walk *walk, uint64_t swap)
{
    uint64_t at = walk->mapping.range.start, end = walk->mapping.range.end, size = walk->page_size;
    uint64_t resident = walk->rss / size, shared = walk->shared / size, swapped = swap / size;
    while (at < end && resident + swapped > 0) {
        uint64_t wanted = (end - at) / size < ENTRIES ? (end - at) / size : ENTRIES;
        long bytes = system_call(SYS_pread64, walk->pagemap, walk->entries,
                                 wanted * sizeof(uint64_t), at / size * sizeof(uint64_t));
        if (bytes <= 0)
            return;
        for (size_t i = 0; i < (size_t)bytes / sizeof(uint64_t); i++, at += size) {
            uint64_t entry = walk->entries[i];
            bool is_guard = entry >> BIT_GUARD & 1;
            bool is_swapped = entry >> BIT_SWAPPED & 1 && !is_guard;
            bool is_doubtful = !(entry >> BIT_EXCLUSIVE & 1) && !(entry >> BIT_FILE & 1);
            bool is_resident = entry >> BIT_PRESENT && (!is_doubtful || shared > 0);
            shared -= is_resident && is_doubtful;
            resident -= is_resident && resident > 0;
            swapped -= is_swapped && swapped > 0;
            if (is_resident || is_swapped || is_guard)
                walk->visitor.pages(walk->visitor.context, (struct address_range){at, at + size},
                                    is_guard     ? PAGE_GUARD
                                    : is_swapped ? PAGE_SWAPPED
                                                 : PAGE_RESIDENT);
        }
    }
}

static bool parse_figure(const char *line, const char *key, uint64_t *bytes)
{
    if (strncmp(line, key, strlen(key)) != 0)
        return false;
    *bytes += strtoull(line + strlen(key), NULL, 10) << 10;
    return true;
}

static void take_line(struct walk *walk, const char *line)
{
    uint64_t swap = 0;
    struct proc_mapping mapping;
    if (proc_parse_mapping(line, &mapping)) {
        walk->mapping = mapping;
        walk->rss = walk->shared = 0;
        walk->visitor.mapping(walk->visitor.context, &walk->mapping);
        /* The kernel leaves hugetlb pages out of RSS. */
        if (walk->categories && strcmp(walk->mapping.name, "/anon_hugepage (deleted)") != 0)
            scan_mapping(walk);
    } else if (parse_figure(line, "Swap:", &swap)) {
        read_entries(walk, swap);
    } else if (!parse_figure(line, "Rss:", &walk->rss) &&
               !parse_figure(line, "Shared_Clean:", &walk->shared)) {
        parse_figure(line, "Shared_Dirty:", &walk->shared);
    }
}

static void read_lines(struct walk *walk, long file)
{
    size_t length = 0;
    long count;
    while ((count = system_call(SYS_read, file, walk->text, sizeof walk->text)) > 0) {
        for (long i = 0; i < count; i++) {
            if (walk->text[i] == '\n') {
                walk->line[length] = '\0';
                take_line(walk, walk->line);
                length = 0;
            } else if (length < sizeof walk->line - 1) {
                walk->line[length++] = walk->text[i];
            }
        }
    }
    walk->has_failed |= count < 0 || !walk->mapping.range.end;
}

bool pagemap_visit(const char *folder, bool may_scan, void *buffer, struct page_visitor visitor)
{
    struct walk *walk = memset(buffer, 0, offsetof(struct walk, path));
    walk->visitor = visitor;
    walk->page_size = getauxval(AT_PAGESZ);
    walk->pagemap = open_in(walk, folder, "pagemap");
    if (walk->pagemap < 0)
        return false;
    if (may_scan)
        choose_categories(walk);
    long file = open_in(walk, folder, walk->categories ? "maps" : "smaps");
    if (file >= 0) {
        read_lines(walk, file);
        system_call(SYS_close, file);
    }
    system_call(SYS_close, walk->pagemap);
    return file >= 0 && !walk->has_failed;
}
