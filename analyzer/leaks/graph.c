#include "analyzer/leaks/graph.h"

#include <libiberty/libiberty.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COUNT_BYTES = 8, STRING_HEADER_BYTES = 24 };

#define EACH_ARRAY(DO)                                                                             \
    DO(sizes)                                                                                      \
    DO(origin_ids)                                                                                 \
    DO(pointer_ends)                                                                               \
    DO(shapes)                                                                                     \
    DO(wraps)                                                                                      \
    DO(huge_sizes)                                                                                 \
    DO(inner_starts)                                                                               \
    DO(tags)                                                                                       \
    DO(tagged_blocks)                                                                              \
    DO(fills)                                                                                      \
    DO(pieces)                                                                                     \
    DO(pointers)                                                                                   \
    DO(root_pointers) DO(origins) DO(pinned_bytes) DO(root_sets) DO(root_areas) DO(texts)

void graph_free(struct graph *graph)
{
#define FREE(name) array_free(&graph->name);
    EACH_ARRAY(FREE)
}

static void save_array(FILE *stream, const void *items, size_t count, size_t size)
{
    fwrite(&count, sizeof count, 1, stream);
    if (count > 0)
        fwrite(items, size, count, stream);
}

void graph_save(const struct graph *graph, FILE *stream)
{
    fwrite(&graph->facts, sizeof graph->facts, 1, stream);
#define SAVE(name)                                                                                 \
    save_array(stream, graph->name.items, graph->name.count, sizeof *graph->name.items);
    EACH_ARRAY(SAVE)
}

struct loading {
    FILE *stream;
    size_t file_bytes;
    bool is_whole;
};

static void *load_array(struct loading *loading, size_t *count, size_t size)
{
    loading->is_whole = loading->is_whole && fread(count, sizeof *count, 1, loading->stream) == 1 &&
                        *count <= loading->file_bytes / size;
    *count = loading->is_whole ? *count : 0;
    void *items = prefer_huge_pages(xmalloc(*count * size + 1), *count * size);
    loading->is_whole = loading->is_whole && fread(items, size, *count, loading->stream) == *count;
    return items;
}

static bool blocks_are_sound(const struct graph *graph)
{
    size_t count = graph->sizes.count;
    if (graph->origin_ids.count != count || graph->pointer_ends.count != count ||
        graph->shapes.count != count || graph->pinned_bytes.count != graph->origins.count)
        return false;
    for (const struct piece *piece = graph->pieces.items;
         piece && piece < graph->pieces.items + graph->pieces.count; piece++)
        if (piece->origin >= graph->origins.count ||
            (piece->block != NO_ID && piece->block >= count))
            return false;
    for (uint32_t block = 0; block < count; block++) {
        if (graph->origin_ids.items[block] >= graph->origins.count ||
            graph_end_of_pointers(graph, block) > graph->pointers.count)
            return false;
        for (struct stream_cursor cursor = graph_pointers_of(graph, block); cursor.at < cursor.end;)
            if (stream_take_pointer(&cursor, block).block >= count)
                return false;
    }
    return true;
}

static bool roots_are_sound(const struct graph *graph)
{
    for (size_t i = 0; i < graph->root_sets.count; i++)
        if (graph->root_sets.items[i].name >= graph->texts.count ||
            graph->texts.items[graph->texts.count - 1] ||
            (unsigned)graph->root_sets.items[i].kind > ROOT_SET_STALE)
            return false;
    for (size_t i = 0; i < graph->root_areas.count; i++) {
        const struct root_area *area = &graph->root_areas.items[i];
        if (area->root_set >= graph->root_sets.count || area->first_byte > area->end_byte ||
            area->end_byte > graph->root_pointers.count)
            return false;
        for (struct root_walk walk = graph_roots_in(graph, area); graph_next_root(&walk);)
            if (walk.pointer.block >= graph->sizes.count)
                return false;
    }
    return true;
}

static bool contents_are_sound(const struct graph *graph)
{
    for (size_t i = 0; i < graph->tags.count; i++)
        if (graph->tags.items[i].name >= graph->texts.count ||
            graph->texts.items[graph->texts.count - 1])
            return false;
    for (size_t i = 0; i < graph->tagged_blocks.count; i++)
        if (graph->tagged_blocks.items[i].block >= graph->sizes.count ||
            graph->tagged_blocks.items[i].tag >= graph->tags.count)
            return false;
    for (size_t i = 0; i < graph->fills.count; i++) {
        const struct fill *fill = &graph->fills.items[i];
        if (fill->block >= graph->sizes.count || fill->used_bytes == UINT32_MAX ||
            fill->used_bytes > graph->sizes.items[fill->block])
            return false;
    }
    return true;
}

bool graph_load(struct graph *graph, FILE *stream)
{
    struct stat status;
    *graph = (struct graph){0};
    struct loading loading = {stream, SIZE_MAX,
                              fread(&graph->facts, sizeof graph->facts, 1, stream) == 1};
    if (fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode))
        loading.file_bytes = (size_t)status.st_size;
    graph->facts.problem[sizeof graph->facts.problem - 1] = '\0';
    graph->facts.gap[sizeof graph->facts.gap - 1] = '\0';
#define LOAD(name)                                                                                 \
    graph->name.items = load_array(&loading, &graph->name.count, sizeof *graph->name.items);
    EACH_ARRAY(LOAD)

    return loading.is_whole && blocks_are_sound(graph) && roots_are_sound(graph) &&
           contents_are_sound(graph);
}

void *prefer_huge_pages(void *memory, size_t bytes)
{
    enum { SMALLEST_BYTES = 8 << 20 };
    size_t into_page = (uintptr_t)memory % (size_t)getpagesize();
    if (bytes >= SMALLEST_BYTES)
        madvise((char *)memory - into_page, into_page + bytes, MADV_HUGEPAGE);
    return memory;
}

void graph_reserve_blocks(struct graph *graph, size_t most)
{
    array_reserve_large(&graph->sizes, most);
    array_reserve_large(&graph->origin_ids, most);
    array_reserve_large(&graph->shapes, most);
}

uint32_t graph_add_text(struct graph *graph, const char *text)
{
    size_t size = strlen(text) + 1, place = graph->texts.count;
    array_reserve(&graph->texts, place + size);
    memcpy(graph->texts.items + place, text, size);
    graph->texts.count += size;
    return (uint32_t)place;
}

uint32_t graph_add_root_set(struct graph *graph, struct root_set root_set, const char *name)
{
    root_set.name = graph_add_text(graph, name);
    array_push(&graph->root_sets, root_set);
    return (uint32_t)graph->root_sets.count - 1;
}

void graph_end_pointers(struct graph *graph)
{
    while (graph->wraps.count < graph->pointers.count >> 32)
        array_push(&graph->wraps, (uint32_t)graph->pointer_ends.count);
    array_push(&graph->pointer_ends, (uint32_t)graph->pointers.count);
}

static int compare_pairs(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return a[0] != b[0] ? (a[0] > b[0]) - (a[0] < b[0]) : (a[1] > b[1]) - (a[1] < b[1]);
}

void graph_sort_inner_starts(struct graph *graph)
{
    if (graph->inner_starts.count > 0)
        qsort(graph->inner_starts.items, graph->inner_starts.count, sizeof(struct inner_start),
              compare_pairs);
}

uint64_t graph_huge_size(const struct graph *graph, uint32_t block)
{
    for (size_t i = 0; i < graph->huge_sizes.count; i++)
        if (graph->huge_sizes.items[i].block == block)
            return graph->huge_sizes.items[i].bytes;
    return UINT32_MAX;
}

bool graph_is_start_pointer(const struct graph *graph, struct pointer pointer)
{
    struct inner_start wanted = {pointer.block, pointer.offset};
    return pointer.offset == 0 ||
           (pointer.offset == COUNT_BYTES && graph->shapes.items[pointer.block] & SHAPE_COUNTED) ||
           (pointer.offset == STRING_HEADER_BYTES &&
            graph->shapes.items[pointer.block] & SHAPE_STRING) ||
           (graph->shapes.items[pointer.block] & SHAPE_EMPTY_ARRAY &&
            pointer.offset == graph_size(graph, pointer.block)) ||
           (graph->inner_starts.count > 0 &&
            bsearch(&wanted, graph->inner_starts.items, graph->inner_starts.count,
                    sizeof(struct inner_start), compare_pairs));
}

struct root_walk graph_roots_in(const struct graph *graph, const struct root_area *area)
{
    const unsigned char *bytes = graph->root_pointers.items;
    return (struct root_walk){{bytes + area->first_byte, bytes + area->end_byte},
                              .address = area->start};
}

bool graph_next_root(struct root_walk *walk)
{
    if (walk->cursor.at == walk->cursor.end)
        return false;
    walk->address += stream_take(&walk->cursor) * sizeof(uintptr_t);
    walk->pointer = stream_take_pointer(&walk->cursor, walk->pointer.block);
    return true;
}

bool is_allocators_library(const char *path)
{
    static const char *const names[] = {"libjemalloc", "libtcmalloc", "libmimalloc"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(lbasename(path), names[i], strlen(names[i])) == 0)
            return true;
    return false;
}
