/* Reads all that the target has written, once and in order, for words that point into blocks. */
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/leaks/capture/block_index.h"
#include "analyzer/leaks/capture/capturing.h"
#include "analyzer/leaks/capture/threads.h"
#include "analyzer/proc/process.h"

enum {
    WORD = sizeof(uintptr_t),
    PIECE_BYTES = 256 << 10,
    PAGES_PER_LOOK = 1 << 14,
    LOOK_AHEAD = 16,
    ADDRESSES_PER_LINE = 8,
    LARGEST_OBJECT_BYTES = 64 << 10, /* No base class is looked for further in. */
    CHUNK_ALIGNMENT = 16,
};

#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)
#define PAGE_IS_EXCLUSIVE (UINT64_C(1) << 56)

struct candidate {
    const uintptr_t *word;
    const uint32_t *granule;
};

struct found_pointer {
    uintptr_t address;
    struct pointer pointer;
};

struct scanner {
    struct capture *capture;
    struct graph *graph;
    const struct area *area;
    int pagemap;
    uintptr_t page_size;
    uint64_t *pages;
    uintptr_t *words; /* The piece at hand, which starts at `start`. */
    uintptr_t start;
    struct candidate *candidates;
    uint32_t unshaped;           /* The first block whose start has not been passed. */
    struct address_range object; /* The last block that began with a vtable's address. */
    struct address_range plain;  /* The last mapping that was found to be of no module. */
    struct id_map vtables;       /* 1 for an address that is one. */
    struct pointer last_pointer; /* Of the block at hand, or of the root area. */
    uintptr_t last_root_address;
    uint32_t last_root_block;
    size_t next_ignored;
    ARRAY(struct found_pointer) in_ignored_blocks;
};

static bool is_vtable(struct scanner *scanner, uintptr_t address)
{
    const struct capture *capture = scanner->capture;
    if (address % WORD || address < PIECE_BYTES || range_holds(scanner->plain, address))
        return false;
    if (!loaded_file_at(&capture->mappings, address)) {
        const struct mapping *mapping = mapping_at(&capture->mappings, address);
        if (mapping && !loaded_file_at(&capture->mappings, mapping->range.start) &&
            !loaded_file_at(&capture->mappings, mapping->range.end - 1))
            scanner->plain = mapping->range;
        return false;
    }
    uint32_t known = id_map_get(&scanner->vtables, address);
    if (known != NO_ID)
        return known;
    const struct mapping *code =
        mapping_at(&capture->mappings, remote_word(&capture->remote, address));
    return id_map_intern(&scanner->vtables, address, code && code->is_executable);
}

static void note_base_classes(struct scanner *scanner, uintptr_t from, uintptr_t end)
{
    for (uintptr_t at = from; at + WORD <= end && at + WORD <= scanner->object.end; at += WORD)
        if (is_vtable(scanner, scanner->words[(at - scanner->start) / WORD]))
            array_push(&scanner->graph->entrances,
                       (struct entrance){scanner->unshaped - 1, at - scanner->object.start});
}

static void note_shapes(struct scanner *scanner, uintptr_t end)
{
    const uintptr_t *addresses = scanner->capture->addresses.items;
    struct graph *graph = scanner->graph;
    note_base_classes(scanner, scanner->start, end);
    while (scanner->unshaped < graph->sizes.count && addresses[scanner->unshaped] < end) {
        uint32_t block = scanner->unshaped++;
        uintptr_t address = addresses[block], size = graph_size(graph, block);
        if (address < scanner->start || size <= WORD || address + 2 * (size_t)WORD > end)
            continue;
        const uintptr_t *words = scanner->words + (address - scanner->start) / WORD;
        if (words[0] - 1 < size - WORD && (size - WORD) % words[0] == 0)
            graph->shapes.items[block] |= SHAPE_COUNTED;
        if (words[0] <= words[1] && words[1] + 3 * (size_t)WORD + 1 == size)
            graph->shapes.items[block] |= SHAPE_STRING;
        if (!is_vtable(scanner, words[0]))
            continue;
        scanner->object = (struct address_range){
            address, address + (size < LARGEST_OBJECT_BYTES ? size : LARGEST_OBJECT_BYTES)};
        note_base_classes(scanner, address + WORD, end);
    }
}

static void begin_root_area(struct scanner *scanner, uint32_t holder, uintptr_t start)
{
    uint64_t first = scanner->graph->root_pointers.count;
    array_push(&scanner->graph->root_areas, (struct root_area){holder, start, first, first});
    scanner->last_root_address = start;
    scanner->last_root_block = 0;
}

static void add_root(struct scanner *scanner, uintptr_t address, struct pointer pointer)
{
    struct graph *graph = scanner->graph;
    stream_put(&graph->root_pointers, (address - scanner->last_root_address) / WORD);
    stream_put_pointer(&graph->root_pointers, scanner->last_root_block, pointer);
    scanner->last_root_address = address;
    scanner->last_root_block = pointer.block;
}

static void end_root_area(struct scanner *scanner)
{
    struct graph *graph = scanner->graph;
    struct root_area *area = &graph->root_areas.items[graph->root_areas.count - 1];
    area->end_byte = graph->root_pointers.count;
    graph->root_areas.count -= area->end_byte == area->first_byte;
}

/* glibc's main arena lies among libc's variables. It points at the headers of free chunks, and each
 * of those overlaps the end of the block before. */
static bool is_of_main_arena(const struct capture *capture, uintptr_t address,
                             struct pointer pointer)
{
    return capture->arena_size && pointer.offset && pointer.offset % CHUNK_ALIGNMENT == 0 &&
           range_holds(capture->layout.libc, address);
}

static void end_blocks_before(struct scanner *scanner, uintptr_t address)
{
    struct graph *graph = scanner->graph;
    for (uint32_t block;
         (block = (uint32_t)graph->pointer_ends.count) < graph->sizes.count &&
         scanner->capture->addresses.items[block] + graph_size(graph, block) <= address;) {
        graph_end_pointers(graph);
        scanner->last_pointer.block = NO_ID;
    }
}

static void add_pointer(struct scanner *scanner, uintptr_t address, struct pointer pointer)
{
    struct graph *graph = scanner->graph;
    end_blocks_before(scanner, address);
    uint32_t block = (uint32_t)graph->pointer_ends.count;
    if (block == graph->sizes.count || address < scanner->capture->addresses.items[block]) {
        const struct address_range *ignored =
            capture_next_ignored(scanner->capture, &scanner->next_ignored, address);
        if (ignored && ignored->start <= address)
            array_push(&scanner->in_ignored_blocks, (struct found_pointer){address, pointer});
        else if (scanner->area->holder != NO_ID &&
                 !is_of_main_arena(scanner->capture, address, pointer))
            add_root(scanner, address, pointer);
    } else if (pointer.block != block &&
               address + WORD <=
                   scanner->capture->addresses.items[block] + graph_size(graph, block) &&
               (pointer.block != scanner->last_pointer.block ||
                pointer.offset != scanner->last_pointer.offset)) {
        stream_put_pointer(&graph->pointers, block, pointer);
        scanner->last_pointer = pointer;
    }
}

static void scan_piece(struct scanner *scanner, uintptr_t start, size_t size)
{
    const struct capture *capture = scanner->capture;
    struct block_index *index = capture->index;
    (scanner->area->mapping->is_readable ? remote_read : remote_read_protected)(
        &capture->remote, start, scanner->words, size);
    scanner->start = start;
    note_shapes(scanner, start + size);
    struct candidate *end = scanner->candidates;
    const uintptr_t lowest = index->lowest, span = index->span;
    for (const uintptr_t *word = scanner->words, *last = word + size / WORD; word < last; word++) {
        if (*word - lowest < span && (end->granule = block_index_granule(index, *word))) {
            __builtin_prefetch(end->granule);
            end++->word = word;
        }
    }
    for (const struct candidate *at = scanner->candidates; at < end; at++) {
        if (end - at > LOOK_AHEAD) {
            __builtin_prefetch(&index->addresses[*at[LOOK_AHEAD].granule]);
            __builtin_prefetch(&index->addresses[*at[LOOK_AHEAD].granule + ADDRESSES_PER_LINE]);
        }
        struct pointer pointer;
        if (block_index_find(index, at->granule, *at->word, &pointer))
            add_pointer(scanner, start + (size_t)(at->word - scanner->words) * WORD, pointer);
    }
    progress_show("reading the heap", scanner->unshaped, scanner->graph->sizes.count);
}

static void scan_range(struct scanner *scanner, struct address_range range)
{
    for (uintptr_t at = range.start; at < range.end; at += PIECE_BYTES)
        scan_piece(scanner, at, range.end - at < PIECE_BYTES ? range.end - at : PIECE_BYTES);
}

static void note_resident(struct scanner *scanner, struct address_range range, bool is_file)
{
    struct capture *capture = scanner->capture;
    struct resident_run run = {range, scanner->area->use, is_file};
    struct resident_run *last =
        capture->resident.count ? &capture->resident.items[capture->resident.count - 1] : NULL;
    if (last && last->range.end == range.start && last->use == run.use && last->is_file == is_file)
        last->range.end = range.end;
    else
        array_push(&capture->resident, run);
}

/* A private page that is still the file's, or is the kernel's page of zeros, was never written. */
static void scan_pages(struct scanner *scanner, struct address_range range, bool is_wanted)
{
    const struct mapping *mapping = scanner->area->mapping;
    uintptr_t size = scanner->page_size, first = range.start / size,
              count = (range.end - 1) / size - first + 1;
    struct address_range written = {0};
    if (pread(scanner->pagemap, scanner->pages, count * sizeof(uint64_t),
              (off_t)(first * sizeof(uint64_t))) != (ssize_t)(count * sizeof(uint64_t))) {
        scanner->capture->has_missed_pages = true;
        return;
    }
    for (uintptr_t i = 0; i < count; i++) {
        uint64_t page = scanner->pages[i];
        if (!(page & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)))
            continue;
        struct address_range part = {i ? (first + i) * size : range.start,
                                     i + 1 < count ? (first + i + 1) * size : range.end};
        if (page & PAGE_IS_PRESENT &&
            (page & (PAGE_IS_OF_FILE | PAGE_IS_EXCLUSIVE) || mapping->shares_pages))
            note_resident(scanner, part, page & PAGE_IS_OF_FILE);
        if (!is_wanted || (page & PAGE_IS_OF_FILE && !mapping->is_shared))
            continue;
        if (part.start != written.end) {
            scan_range(scanner, written);
            written.start = part.start;
        }
        written.end = part.end;
    }
    scan_range(scanner, written);
}

static void scan_area(struct scanner *scanner, const struct area *area)
{
    if (!area->mapping || !area->mapping->has_pages ||
        (area->use == AREA_OWN && area->holder == NO_ID))
        return;
    end_blocks_before(scanner, area->range.start);
    const struct capture *capture = scanner->capture;
    size_t next_block = scanner->graph->pointer_ends.count;
    const struct address_range *ignored =
        capture_next_ignored(capture, &scanner->next_ignored, area->range.start);
    bool has_blocks = (next_block < capture->addresses.count &&
                       capture->addresses.items[next_block] < area->range.end) ||
                      (ignored && ignored->start < area->range.end);
    uintptr_t step = PAGES_PER_LOOK * scanner->page_size;
    scanner->area = area;
    begin_root_area(scanner, area->holder, area->range.start);
    for (uintptr_t at = area->range.start, end; at < area->range.end; at = end) {
        end = area->range.end - at < step - at % step ? area->range.end : at - at % step + step;
        scan_pages(scanner, (struct address_range){at, end},
                   !area->mapping->is_device && (has_blocks || area->holder != NO_ID));
    }
    end_root_area(scanner);
}

/* A block that is in use as a thread's stack counts as reachable. */
static void scan_registers(struct scanner *scanner, const struct living_thread *thread)
{
    struct block_index *index = scanner->capture->index;
    char *name = thread->id == scanner->capture->remote.pid
                     ? xstrdup("the main thread's registers")
                     : xasprintf("registers of thread %d", (int)thread->id);
    begin_root_area(
        scanner, graph_add_holder(scanner->graph, (struct holder){.kind = HOLDER_STACK}, name), 0);
    for (size_t i = 0; i <= thread->registers.count; i++) {
        uintptr_t word =
            i < thread->registers.count ? thread->registers.items[i] : thread->lowest_in_use;
        const uint32_t *granule = block_index_granule(index, word);
        struct pointer pointer;
        if (granule && block_index_find(index, granule, word, &pointer))
            add_root(scanner, 0,
                     i < thread->registers.count ? pointer : (struct pointer){pointer.block, 0});
    }
    end_root_area(scanner);
    free(name);
}

/* An ignored block is never reported, so it is a root, as under LeakSanitizer. */
static void add_ignored_blocks_as_roots(struct scanner *scanner)
{
    if (!scanner->in_ignored_blocks.count)
        return;
    begin_root_area(scanner,
                    graph_add_holder(scanner->graph, (struct holder){.kind = HOLDER_MAPPING},
                                     "blocks that --ignore-fn left out"),
                    0);
    for (size_t i = 0; i < scanner->in_ignored_blocks.count; i++)
        add_root(scanner, scanner->in_ignored_blocks.items[i].address,
                 scanner->in_ignored_blocks.items[i].pointer);
    end_root_area(scanner);
    array_free(&scanner->in_ignored_blocks);
}

void capture_pointers(struct capture *capture)
{
    char *path = proc_path(capture->remote.pid, "pagemap");
    struct scanner scanner = {capture,
                              capture->graph,
                              .pagemap = open(path, O_RDONLY | O_CLOEXEC),
                              .page_size = (uintptr_t)getpagesize(),
                              .pages = xcalloc(PAGES_PER_LOOK, sizeof(uint64_t)),
                              .words = xmalloc(PIECE_BYTES),
                              .candidates =
                                  xcalloc(PIECE_BYTES / WORD + 1, sizeof(struct candidate)),
                              .last_pointer.block = NO_ID};

    for (size_t i = 0; i < capture->areas.count; i++)
        scan_area(&scanner, &capture->areas.items[i]);
    end_blocks_before(&scanner, UINTPTR_MAX);
    add_ignored_blocks_as_roots(&scanner);
    thread_list threads = living_threads(capture);
    for (size_t i = 0; i < threads.count; i++)
        scan_registers(&scanner, &threads.items[i]);
    living_threads_free(&threads);
    if (scanner.pagemap >= 0)
        close(scanner.pagemap);
    id_map_free(&scanner.vtables);
    free(scanner.pages);
    free(scanner.words);
    free(scanner.candidates);
    free(path);
}
