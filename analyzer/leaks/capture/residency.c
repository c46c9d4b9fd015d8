/* What fills each resident page. */
#include <unistd.h>

#include "analyzer/leaks/capture/chunks.h"

enum { CHUNK_BYTES = 16 };

static size_t first_block_from(const struct capture *capture, uintptr_t address)
{
    size_t low = 0, high = capture->addresses.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (capture->addresses.items[middle] < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* glibc marks the chunks in threads' caches with a random key, which is among its variables. */
static struct id_map possible_keys(const struct capture *capture)
{
    struct id_map keys = {0};
    struct window window = {.capture = capture};
    for (uintptr_t at = capture->layout.libc.end - sizeof at; at > capture->layout.libc.start;
         at -= sizeof at) {
        const struct mapping *mapping = mapping_at(&capture->mappings, at);
        if (!mapping || !mapping->is_writable)
            break;
        window_at(&window, at & -(uintptr_t)LARGE_BLOCK_BYTES, LARGE_BLOCK_BYTES);
        const uint64_t *word = window_at(&window, at, sizeof *word);
        if (word && *word >> 48 && ~*word >> 48)
            id_map_intern(&keys, *word, 0);
    }
    free(window.bytes);
    return keys;
}

/* An arena points to its top chunk, which ends where its heap does. Before that pointer lie the
 * fast bins, in releases that have them. Returns 0 if any of those has chunks, since malloc_trim
 * may join them to the top. */
static uintptr_t find_top_chunk(const struct capture *capture, uintptr_t heap_start)
{
    enum { FIRST_FAST_BIN = 2, MOST_WORDS = 13 };
    struct heap_header heap;
    uintptr_t words[MOST_WORDS];
    remote_read(&capture->remote, heap_start, &heap, sizeof heap);
    remote_read(&capture->remote, heap.arena, words, sizeof words);
    for (size_t i = 1; i < MOST_WORDS; i++) {
        if (words[i] - heap_start < heap.size &&
            words[i] + (remote_word(&capture->remote, words[i] + WORD) & ~(uintptr_t)CHUNK_FLAGS) ==
                heap_start + heap.size)
            return words[i];
        if (i >= FIRST_FAST_BIN && words[i])
            break;
    }
    return 0;
}

/* malloc_trim leaves the top of a thread's arena alone: all that lies past its last chunk in use,
 * which a cached one is too. */
void capture_arena_tops(struct capture *capture)
{
    struct id_map keys = capture->top_heaps.count ? possible_keys(capture) : (struct id_map){0};
    struct window window = {.capture = capture};
    size_t run = 0;
    for (size_t i = 0; i < capture->top_heaps.count; i++) {
        struct address_range *top = &capture->top_heaps.items[i];
        uintptr_t top_chunk = find_top_chunk(capture, top->start);
        if (top_chunk) {
            top->start = top_chunk;
            continue;
        }
        size_t after = first_block_from(capture, top->end);
        if (after > 0 && capture->addresses.items[after - 1] >= top->start)
            top->start = (capture->addresses.items[after - 1] +
                          graph_size(capture->graph, (uint32_t)after - 1)) &
                         -(uintptr_t)CHUNK_BYTES;
        while (run < capture->resident.count &&
               capture->resident.items[run].range.end <= top->start)
            run++;
        for (size_t next = run;
             next < capture->resident.count && capture->resident.items[next].range.start < top->end;
             next++) {
            struct address_range pages = capture->resident.items[next].range;
            for (uintptr_t at = pages.start > top->start ? pages.start : top->start;
                 at < pages.end && at < top->end; at += CHUNK_BYTES) {
                const uint64_t *words = window_at(&window, at, CHUNK_BYTES);
                if (words && words[1] >> 48 && id_map_get(&keys, words[1]) != NO_ID)
                    top->start = at + CHUNK_BYTES;
            }
        }
    }
    free(window.bytes);
    id_map_free(&keys);
}

/* With what the allocator adds to it. glibc's header of the next chunk counts as this one's. */
static uintptr_t end_of_footprint(const struct capture *capture, uint32_t block)
{
    uint64_t size = graph_size(capture->graph, block);
    uintptr_t end = capture->addresses.items[block] +
                    (capture->arena_size ? glibc_chunk_for(size) : size_class(capture, size));
    return block + 1 < capture->addresses.count && capture->addresses.items[block + 1] < end
               ? capture->addresses.items[block + 1]
               : end;
}

static int64_t overlap(struct address_range page, uintptr_t start, uintptr_t end)
{
    start = start > page.start ? start : page.start;
    end = end < page.end ? end : page.end;
    return end > start ? (int64_t)(end - start) : 0;
}

struct divider {
    struct capture *capture;
    uint32_t block;
    size_t top, ignored;
};

static enum resident_part part_of_the_rest(struct divider *divider, const struct resident_run *run,
                                           uintptr_t page, bool has_blocks)
{
    const struct capture *capture = divider->capture;
    if (run->use != AREA_ARENA)
        return run->is_file             ? RESIDENT_FILES
               : run->use == AREA_STACK ? RESIDENT_STACKS
                                        : RESIDENT_MAPPINGS;
    while (divider->top < capture->top_heaps.count &&
           capture->top_heaps.items[divider->top].end <= page)
        divider->top++;
    bool is_top = divider->top < capture->top_heaps.count &&
                  page >= capture->top_heaps.items[divider->top].start;
    return has_blocks ? RESIDENT_PINNED : is_top ? RESIDENT_ARENA_TOPS : RESIDENT_FREE_PAGES;
}

static void divide_page(struct divider *divider, const struct resident_run *run,
                        struct address_range page)
{
    const struct capture *capture = divider->capture;
    struct graph *graph = capture->graph;
    const uintptr_t *addresses = capture->addresses.items;
    while (divider->block < graph->sizes.count &&
           end_of_footprint(capture, divider->block) <= page.start)
        divider->block++;
    int64_t rest = (int64_t)(page.end - page.start);
    uint32_t end = divider->block;
    for (; end < graph->sizes.count && addresses[end] < page.end; end++) {
        int64_t taken = overlap(page, addresses[end], end_of_footprint(capture, end));
        int64_t live = overlap(page, addresses[end], addresses[end] + graph_size(graph, end));
        live = live < taken ? live : taken;
        graph->facts.resident[RESIDENT_LIVE] += live;
        graph->facts.resident[RESIDENT_ROUNDING] += taken - live;
        rest -= taken;
    }
    bool has_blocks = end > divider->block;
    capture_next_ignored(capture, &divider->ignored, page.start);
    for (size_t i = divider->ignored;
         i < capture->ignored.count && capture->ignored.items[i].start < page.end; i++) {
        int64_t live =
            overlap(page, capture->ignored.items[i].start, capture->ignored.items[i].end);
        graph->facts.resident[RESIDENT_LIVE] += live;
        rest -= live;
        has_blocks = true;
    }
    enum resident_part part = part_of_the_rest(divider, run, page.start, has_blocks);
    graph->facts.resident[part] += rest;
    for (uint32_t block = divider->block; part == RESIDENT_PINNED && rest > 0 && block < end;
         block++) {
        int64_t share = rest / (end - block);
        graph->pinned_bytes.items[graph->origin_ids.items[block]] += share;
        rest -= share;
    }
}

void capture_divide_resident(struct capture *capture)
{
    struct divider divider = {.capture = capture};
    uintptr_t size = (uintptr_t)getpagesize();
    for (size_t i = 0; i < capture->graph->origins.count; i++)
        array_push(&capture->graph->pinned_bytes, 0);
    for (size_t i = 0; i < capture->resident.count; i++) {
        const struct resident_run *run = &capture->resident.items[i];
        for (uintptr_t at = run->range.start, end; run->use != AREA_OWN && at < run->range.end;
             at = end) {
            end = (at | (size - 1)) + 1 < run->range.end ? (at | (size - 1)) + 1 : run->range.end;
            divide_page(&divider, run, (struct address_range){at, end});
        }
    }
}
