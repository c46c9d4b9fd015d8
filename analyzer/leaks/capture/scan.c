/* The one pass over the target's memory, which is most of its pause. It describes each block from
 * its header and first words, and sets aside the words that may point into blocks. */
#include "analyzer/base/text.h"
#include "analyzer/leaks/capture/chunks.h"
#include "analyzer/leaks/capture/contents.h"
#include "analyzer/leaks/capture/edges.h"
#include "analyzer/leaks/capture/pages.h"

enum {
    LARGEST_OBJECT_BYTES = 64 << 10, /* No base class is looked for further in. */
    LOWEST_VTABLE = 256 << 10,
};

struct scanner {
    struct capture *capture;
    struct graph *graph;
    const struct area *area;
    struct chunk_walk chunks;     /* It has the batch of memory that is being scanned. */
    uint32_t placed, described;   /* How many blocks have had each done. */
    struct address_range object;  /* The last block that began with a vtable's address. */
    struct address_range plain;   /* The last mapping that was found to be of no module. */
    struct address_range modules; /* From the first one's start to the last one's end. */
    struct id_map vtables;        /* 1 for an address that is one. */
    size_t next_ignored;
};

static bool is_vtable(struct scanner *scanner, uintptr_t address)
{
    const struct capture *capture = scanner->capture;
    if (address % WORD || address < LOWEST_VTABLE || range_holds(scanner->plain, address))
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
        if (is_vtable(scanner, scanner->chunks.words[(at - scanner->chunks.at_hand.start) / WORD]))
            array_push(&scanner->graph->inner_starts,
                       (struct inner_start){scanner->described - 1, at - scanner->object.start});
}

/* `new T[0]` allocates only a cookie, which ends with the count, and points past that. */
static inline void place_next_block(struct scanner *scanner)
{
    uint32_t block = scanner->placed++;
    chunk_walk_place(&scanner->chunks, scanner->capture, block);
    uint64_t size = graph_size(scanner->graph, block);
    if (size - WORD <= LARGEST_COOKIE_BYTES - WORD && !(size & (size - 1)) &&
        !chunk_walk_word(&scanner->chunks, scanner->capture->addresses.items[block] + size - WORD))
        scanner->graph->shapes.items[block] |= SHAPE_EMPTY_ARRAY;
}

/* Blocks are described during the scan, since their contents are not kept after it. */
static void describe_blocks_before(struct scanner *scanner, uintptr_t end)
{
    const uintptr_t *addresses = scanner->capture->addresses.items;
    const struct address_range batch = scanner->chunks.at_hand;
    struct graph *graph = scanner->graph;
    note_base_classes(scanner, batch.start, batch.end);
    while (scanner->described < graph->sizes.count && addresses[scanner->described] < end) {
        uint32_t block = scanner->described++;
        if (block == scanner->placed)
            place_next_block(scanner);
        uintptr_t address = addresses[block], size = graph_size(graph, block);
        if (address < batch.start || size < WORD || address + 2 * (size_t)WORD > batch.end)
            continue;
        const uintptr_t *words = scanner->chunks.words + (address - batch.start) / WORD;
        if (words[0] - 1 < size - WORD && (size - WORD) % words[0] == 0)
            graph->shapes.items[block] |= SHAPE_COUNTED;
        if (words[1] + 3 * (size_t)WORD + 1 == size && words[0] <= words[1])
            graph->shapes.items[block] |= SHAPE_STRING;
        if (range_holds(scanner->plain, words[0]) || !range_holds(scanner->modules, words[0]) ||
            !is_vtable(scanner, words[0]))
            continue;
        contents_note_vtable(scanner->capture->contents, block, words[0]);
        scanner->object = (struct address_range){
            address, address + (size < LARGEST_OBJECT_BYTES ? size : LARGEST_OBJECT_BYTES)};
        note_base_classes(scanner, address + WORD, batch.end);
    }
}

static void scan_batch(struct address_range range, uintptr_t *words, void *context)
{
    struct scanner *scanner = context;
    struct capture *capture = scanner->capture;
    if (scanner->area->root_set != NO_ID)
        clear_free_python_slots(range, words);
    scanner->chunks.at_hand = range;
    scanner->chunks.words = words;
    describe_blocks_before(scanner, range.end);
    contents_read(capture->contents, range, words, scanner->described);
    edges_set_aside(capture->edges, scanner->area, range, words);
    /* A longer pause is better than running the machine out of memory. */
    if (edges_take_much_memory(capture->edges)) {
        while (scanner->placed < scanner->graph->sizes.count)
            place_next_block(scanner);
        edges_resolve(capture->edges);
    }
    scanner->chunks.at_hand = (struct address_range){0};
    progress_show("reading the heap", scanner->described, scanner->graph->sizes.count);
}

static bool has_blocks(struct scanner *scanner, struct address_range range)
{
    const struct capture *capture = scanner->capture;
    describe_blocks_before(scanner, range.start);
    uint32_t next = scanner->described;
    const struct address_range *ignored =
        capture_next_ignored(capture, &scanner->next_ignored, range.start);
    return (next < capture->addresses.count && capture->addresses.items[next] < range.end) ||
           (next > 0 && capture->addresses.items[next - 1] + graph_size(scanner->graph, next - 1) >
                            range.start) ||
           (ignored && ignored->start < range.end);
}

void capture_scan(struct capture *capture)
{
    struct scanner scanner = {capture, capture->graph, .chunks.window.capture = capture};
    const struct loaded_file *files = capture->mappings.files.items;
    if (capture->mappings.files.count > 0)
        scanner.modules = (struct address_range){
            files[0].range.start, files[capture->mappings.files.count - 1].range.end};
    struct page_reader *reader = page_reader_new(capture, scan_batch, &scanner);
    examine_allocator(capture);
    capture->edges = edges_new(capture);
    capture->contents = contents_new(capture);
    for (size_t i = 0; i < capture->areas.count; i++) {
        const struct area *area = scanner.area = &capture->areas.items[i];
        if (area->mapping && (area->use != AREA_OWN || area->root_set != NO_ID))
            page_reader_visit(reader, area,
                              !area->mapping->is_device &&
                                  (area->root_set != NO_ID || has_blocks(&scanner, area->range)));
    }
    describe_blocks_before(&scanner, UINTPTR_MAX);
    page_reader_free(reader);
    id_map_free(&scanner.vtables);
    free(scanner.chunks.window.bytes);
}
