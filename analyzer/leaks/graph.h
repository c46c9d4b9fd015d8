/* The heap as a graph: all that an inspection takes from the target while that is stopped. Blocks
 * are numbered in order of address. It takes about 13 bytes for each, and 2 to 8 for a pointer. */
#pragma once

#include "analyzer/recording/recording.h"
#include "analyzer/symbols/symbolizer.h"
#include <stdio.h>

#include "analyzer/model/inspection.h"
#include "analyzer/recording/read.h"

/* What a block's first words allow a pointer into it to be, by memcheck's heuristics. */
enum shape {
    SHAPE_COUNTED = 1,     /* An array after its count or its length, 8 bytes in. */
    SHAPE_STRING = 2,      /* The text of an old std::string, 24 bytes in. */
    SHAPE_EMPTY_ARRAY = 4, /* The end of the cookie that is all of `new T[0]`. */
    SHAPE_DUPLICATE = 8,   /* An earlier block has the same contents. It allows no pointer. */
};

/* A pointer here is as good as one to the block's start: a second base class, or a pool's piece. */
struct inner_start {
    uint64_t block, offset;
};

struct huge_size {
    uint64_t block, bytes;
};

/* A pool's piece shares the leak kind of the block that it lies in, and one that lies elsewhere
 * counts as reachable. Pieces are thus never lost alone, and never falsely. */
struct piece {
    uint32_t block; /* Or NO_ID. */
    uint32_t origin;
    uint64_t size;
    uint64_t own_bytes;   /* Without those of pieces inside it. */
    uint64_t taken_bytes; /* From the block itself. */
};

enum root_set_kind {
    ROOT_SET_MODULE,
    ROOT_SET_THREAD_LOCAL,
    ROOT_SET_STACK,
    ROOT_SET_MAPPING,
    /* The allocator's own data, and what is left of a joined thread. They keep alive only what the
     * allocator and the loader made for themselves. */
    ROOT_SET_STALE,
};

/* Memory outside the heap whose pointers are roots: a module's variables, a stack, a mapping. */
struct root_set {
    enum root_set_kind kind;
    uint32_t name; /* In `texts`: a module's path, or else words for people. */
    uint64_t bias; /* These three are a module's. */
    int64_t size_bytes, mtime_ns;
};

/* A range of one root set. In `root_pointers`, each pointer follows its distance in words from
 * the last. */
struct root_area {
    uint64_t root_set, start, first_byte, end_byte;
};

/* What a block's first words say that it is. */
struct tag {
    uint64_t vtable; /* Its address; or 0 for an object of Python's. */
    uint64_t name;   /* Of the Python type, in `texts`. */
};

struct tagged_block {
    uint32_t block, tag;
};

enum fill_form { FILL_OF_VECTOR, FILL_OF_STRING, FILL_OF_RUST };

/* Three words that would be a container with this block as its storage, if it has that type. */
struct fill {
    uint32_t block;
    enum fill_form form;
    uint32_t element_bytes, used_bytes;
};

struct graph_facts {
    char problem[512]; /* If this says anything, there is no graph. */
    char gap[256];     /* Memory that could not be read. No block can then be called lost. */
    int64_t cut;       /* The epoch that was closed meanwhile, or -1. */
    int64_t pause_ns;
    int64_t resident[RESIDENT_PARTS];
};

typedef ARRAY(unsigned char) byte_stream;

struct graph {
    struct graph_facts facts;

    /* By block. */
    ARRAY(uint32_t) sizes; /* UINT32_MAX for one in `huge_sizes`. */
    ARRAY(uint32_t) origin_ids;
    ARRAY(uint32_t) pointer_ends; /* The low bits of where its `pointers` end. */
    ARRAY(unsigned char) shapes;

    ARRAY(uint32_t) wraps; /* The blocks at which those bits have run over. */
    ARRAY(struct huge_size) huge_sizes;
    ARRAY(struct inner_start) inner_starts; /* In order. */
    ARRAY(struct piece) pieces;
    ARRAY(struct tag) tags;
    ARRAY(struct tagged_block) tagged_blocks;
    ARRAY(struct fill) fills;
    byte_stream pointers, root_pointers;
    ARRAY(struct origin) origins;
    ARRAY(int64_t) pinned_bytes; /* By origin. */
    ARRAY(struct root_set) root_sets;
    ARRAY(struct root_area) root_areas;
    ARRAY(char) texts;
};

void graph_free(struct graph *graph);
void graph_save(const struct graph *graph, FILE *stream);

/* False if it is cut short or damaged. */
bool graph_load(struct graph *graph, FILE *stream);

/* Asks for huge pages, since faults and misses of the TLB are most of what a large graph costs. */
void *prefer_huge_pages(void *memory, size_t bytes);

#define array_reserve_large(array, wanted)                                                         \
    (array_reserve(array, wanted),                                                                 \
     prefer_huge_pages((array)->items, (array)->capacity * sizeof *(array)->items))

/* Makes room for all the blocks that will be added. */
void graph_reserve_blocks(struct graph *graph, size_t most);

static inline void graph_add_block(struct graph *graph, uint64_t size, uint32_t origin,
                                   unsigned char shape)
{
    size_t block = graph->sizes.count;
    if (size >= UINT32_MAX)
        array_push(&graph->huge_sizes, (struct huge_size){block, size});
    graph->sizes.items[block] = size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
    graph->origin_ids.items[block] = origin;
    graph->shapes.items[block] = shape;
    graph->sizes.count = graph->origin_ids.count = graph->shapes.count = block + 1;
}

/* Returns its place in `texts`. */
uint32_t graph_add_text(struct graph *graph, const char *text);

uint32_t graph_add_root_set(struct graph *graph, struct root_set root_set, const char *name);

/* Call it for each block in turn, once its pointers are in. */
void graph_end_pointers(struct graph *graph);

void graph_sort_inner_starts(struct graph *graph);

uint64_t graph_huge_size(const struct graph *graph, uint32_t block);

static inline uint64_t graph_size(const struct graph *graph, uint32_t block)
{
    uint32_t size = graph->sizes.items[block];
    return size < UINT32_MAX ? size : graph_huge_size(graph, block);
}

struct pointer {
    uint32_t block;
    uint64_t offset;
};

/* True if the pointer is to the block's start, or as good as that. */
bool graph_is_start_pointer(const struct graph *graph, struct pointer pointer);

/* Streams hold LEB128 numbers. A pointer is the distance from `from` to its block, then its
 * offset unless that is 0, and then which word of its own block it is. */
static inline void stream_put(byte_stream *stream, uint64_t number)
{
    array_reserve(stream, stream->count + 10);
    for (; number >= 0x80; number >>= 7)
        stream->items[stream->count++] = (unsigned char)(number | 0x80);
    stream->items[stream->count++] = (unsigned char)number;
}

static inline void stream_put_pointer(byte_stream *stream, uint32_t from, struct pointer pointer,
                                      uint64_t word)
{
    bool is_back = pointer.block < from;
    uint64_t distance = is_back ? from - pointer.block : pointer.block - from;
    stream_put(stream, distance << 2 | (uint64_t)is_back << 1 | (pointer.offset != 0));
    if (pointer.offset)
        stream_put(stream, pointer.offset);
    stream_put(stream, word);
}

struct stream_cursor {
    const unsigned char *at, *end;
};

static inline uint64_t stream_take(struct stream_cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; cursor->at < cursor->end && shift < 64; shift += 7) {
        number |= (uint64_t)(*cursor->at & 0x7F) << shift;
        if (*cursor->at++ < 0x80)
            break;
    }
    return number;
}

static inline struct pointer stream_take_placed_pointer(struct stream_cursor *cursor, uint32_t from,
                                                        uint64_t *word)
{
    uint64_t code = stream_take(cursor);
    uint32_t distance = (uint32_t)(code >> 2);
    struct pointer pointer = {code & 2 ? from - distance : from + distance,
                              code & 1 ? stream_take(cursor) : 0};
    *word = stream_take(cursor);
    return pointer;
}

static inline struct pointer stream_take_pointer(struct stream_cursor *cursor, uint32_t from)
{
    uint64_t word;
    return stream_take_placed_pointer(cursor, from, &word);
}

static inline uint64_t graph_end_of_pointers(const struct graph *graph, uint32_t block)
{
    uint64_t high = 0;
    while (high < graph->wraps.count && graph->wraps.items[high] <= block)
        high++;
    return high << 32 | graph->pointer_ends.items[block];
}

static inline struct stream_cursor graph_pointers_of(const struct graph *graph, uint32_t block)
{
    uint64_t start = block ? graph_end_of_pointers(graph, block - 1) : 0,
             end = graph_end_of_pointers(graph, block);
    return start < end
               ? (struct stream_cursor){graph->pointers.items + start, graph->pointers.items + end}
               : (struct stream_cursor){0};
}

/* Goes through the pointers of a root area: while (graph_next_root(&walk)) ... */
struct root_walk {
    struct stream_cursor cursor;
    uint64_t address; /* Where the pointer lies. */
    struct pointer pointer;
};

struct root_walk graph_roots_in(const struct graph *graph, const struct root_area *area);
bool graph_next_root(struct root_walk *walk);

/* True for jemalloc, tcmalloc and mimalloc, in any version. */
bool is_allocators_library(const char *path);

/* reachability.c gives each block its leak kind, and sums them up by site. */

/* Makes the profile's inspection. Every origin of the graph has its site. It makes none, and
 * returns false, if blocks seem lost but the graph has a gap. */
bool graph_classify(struct graph *graph, struct profile *profile, struct symbolizer *symbolizer);

/* capture/ stops a profiled process, takes its heap's graph, and lets it run on. */

enum capture_moment { CAPTURE_WHILE_IT_RUNS, CAPTURE_AT_EXIT };

/* On failure, facts.problem says why. It is for a process that ends soon after. */
void graph_capture(struct graph *graph, struct recording *recording, enum capture_moment moment);

/* Why blocks may be missing from the table, so that a verdict could be false; or NULL. */
const char *capture_obstacle(const struct recording *recording);
