#include "analyzer/leaks/capture/edges.h"

#include "analyzer/base/text.h"
#include "analyzer/leaks/capture/block_index.h"
#include "analyzer/leaks/capture/chunks.h"
#include "analyzer/leaks/capture/pages.h"

enum {
    INDEX_BITS = 16, /* A candidate is a word's value, above its index in its batch. */
    BATCH_WORDS = BATCH_BYTES / WORD,
    SEGMENT_WORDS = 4 << 20,
    MOST_SEGMENTS = 16,
    LOOK_AHEAD = 16,
    ADDRESSES_PER_LINE = 8,
    USUAL_POINTER_BYTES = 6,
};

_Static_assert(BATCH_WORDS <= 1 << INDEX_BITS, "an index must fit below its value");

struct batch {
    const struct area *area;
    uintptr_t start;
    const uint64_t *candidates;
    size_t count, segment;
};

struct found_pointer {
    uintptr_t address;
    struct pointer pointer;
};

struct edge_builder {
    struct capture *capture;
    struct graph *graph;

    uintptr_t lowest, span; /* Of all values that could point to a block. */
    ARRAY(struct batch) batches;
    ARRAY(uint64_t *) segments; /* They hold the batches' candidates. */
    size_t used_words;          /* Of the last segment. */

    struct block_index *index;
    const uint32_t **granules;   /* For the batch that is being looked up. */
    const struct area *area;     /* That whose root area is open, or NULL. */
    struct pointer last_pointer; /* Of the block whose pointers are being added. */
    uintptr_t last_root_address;
    uint32_t last_root_block;
    size_t next_ignored;
    ARRAY(struct found_pointer) in_ignored_blocks;
};

struct edge_builder *edges_new(struct capture *capture)
{
    struct edge_builder *builder = xmalloc(sizeof *builder);
    *builder = (struct edge_builder){capture, capture->graph, .last_pointer.block = NO_ID,
                                     .granules = xcalloc(BATCH_WORDS, sizeof(uint32_t *))};
    if (capture->addresses.count > 0) {
        uint32_t last = (uint32_t)capture->addresses.count - 1;
        builder->lowest = capture->addresses.items[0];
        builder->span = capture->addresses.items[last] + graph_size(capture->graph, last) +
                        GRANULE_BYTES - builder->lowest;
    }
    return builder;
}

void edges_free(struct edge_builder *builder)
{
    if (!builder)
        return;
    for (size_t i = 0; i < builder->segments.count; i++)
        free(builder->segments.items[i]);
    array_free(&builder->segments);
    array_free(&builder->batches);
    array_free(&builder->in_ignored_blocks);
    block_index_free(builder->index);
    free(builder->granules);
    free(builder);
}

/* Every word is stored, and kept only by being counted, so the loop has no branch to mispredict. */
void edges_set_aside(struct edge_builder *builder, const struct area *area,
                     struct address_range range, const uintptr_t *words)
{
    const size_t length = (range.end - range.start) / WORD, bytes = (size_t)SEGMENT_WORDS * WORD;
    if (!builder->segments.count || builder->used_words + length > SEGMENT_WORDS) {
        array_push(&builder->segments, prefer_huge_pages(xmalloc(bytes), bytes));
        builder->used_words = 0;
    }
    size_t segment = builder->segments.count - 1, count = 0;
    uint64_t *candidates = builder->segments.items[segment] + builder->used_words;
    const uintptr_t lowest = builder->lowest, span = builder->span;
#pragma GCC unroll 8
    for (size_t i = 0; i < length; i++) {
        uintptr_t word = words[i];
        candidates[count] = word << INDEX_BITS | i;
        count += word - lowest < span;
    }
    builder->used_words += count;
    if (count > 0)
        array_push(&builder->batches,
                   (struct batch){area, range.start, candidates, count, segment});
}

bool edges_take_much_memory(const struct edge_builder *builder)
{
    return builder->segments.count > MOST_SEGMENTS;
}

static void begin_root_area(struct edge_builder *builder, uint32_t root_set, uintptr_t start)
{
    uint64_t first = builder->graph->root_pointers.count;
    array_push(&builder->graph->root_areas, (struct root_area){root_set, start, first, first});
    builder->last_root_address = start;
    builder->last_root_block = 0;
}

static void add_root(struct edge_builder *builder, uintptr_t address, struct pointer pointer)
{
    struct graph *graph = builder->graph;
    stream_put(&graph->root_pointers, (address - builder->last_root_address) / WORD);
    stream_put_pointer(&graph->root_pointers, builder->last_root_block, pointer, 0);
    builder->last_root_address = address;
    builder->last_root_block = pointer.block;
}

static void end_root_area(struct edge_builder *builder)
{
    struct graph *graph = builder->graph;
    struct root_area *area = &graph->root_areas.items[graph->root_areas.count - 1];
    area->end_byte = graph->root_pointers.count;
    graph->root_areas.count -= area->end_byte == area->first_byte;
}

static inline void add_to_block(struct edge_builder *builder, uint32_t block, uintptr_t address,
                                struct pointer pointer)
{
    if (pointer.block == block || (pointer.block == builder->last_pointer.block &&
                                   pointer.offset == builder->last_pointer.offset))
        return;
    stream_put_pointer(&builder->graph->pointers, block, pointer,
                       (address - builder->capture->addresses.items[block]) / WORD);
    builder->last_pointer = pointer;
}

/* `block` is the last that starts before the word, or NO_ID. An estimate of its usable size must
 * not turn a root into a part of a block, which may be lost. glibc's main arena points at the
 * headers of free chunks, and each of those overlaps the end of the block before. */
static void add_from_outside_blocks(struct edge_builder *builder, uint32_t block, uintptr_t address,
                                    struct pointer pointer)
{
    const struct capture *capture = builder->capture;
    const struct address_range *ignored =
        capture_next_ignored(capture, &builder->next_ignored, address);
    enum slack slack = block == NO_ID ? SLACK_NONE : slack_at(capture, block, address);
    bool is_root = builder->area->root_set != NO_ID && slack != SLACK_FREE;
    if (ignored && ignored->start <= address)
        array_push(&builder->in_ignored_blocks, (struct found_pointer){address, pointer});
    else if (slack == SLACK_USABLE || (slack == SLACK_LIKELY && !is_root))
        add_to_block(builder, block, address, pointer);
    else if (is_root && !(pointer.offset && range_holds(capture->main_arena, address)))
        add_root(builder, address, pointer);
}

static inline void add_pointer(struct edge_builder *builder, uintptr_t address,
                               struct pointer pointer)
{
    struct graph *graph = builder->graph;
    const uintptr_t *starts = builder->capture->addresses.items;
    uint32_t block = (uint32_t)graph->pointer_ends.count;
    for (; block + 1 < graph->sizes.count && starts[block + 1] <= address; block++) {
        graph_end_pointers(graph);
        builder->last_pointer.block = NO_ID;
    }
    if (address >= starts[block] && address + WORD <= starts[block] + graph_size(graph, block))
        add_to_block(builder, block, address, pointer);
    else
        add_from_outside_blocks(builder, address < starts[block] ? NO_ID : block, address, pointer);
}

/* Returns how many blocks the value points to. The end of an empty array is also the next block's
 * start if the allocator has no headers, and then it counts for both. A pointer to the end of one
 * word counts as one to its start, as under LeakSanitizer. Marking judges the other ends. */
static inline int look_up(const struct edge_builder *builder, const uint32_t *granule,
                          uintptr_t value, struct pointer pointers[2])
{
    const struct graph *graph = builder->graph;
    int count = block_index_find(builder->index, granule, value, pointers);
    uint32_t before = pointers->block - (pointers->offset == 0);
    if ((count && pointers->offset) || before == NO_ID)
        return count;
    uint64_t offset = value - builder->index->addresses[before];
    bool is_certain = !count && offset == WORD;
    if (offset <= LARGEST_COOKIE_BYTES && !(offset & (offset - 1)) &&
        offset == graph_size(graph, before) && graph->shapes.items[before] & SHAPE_EMPTY_ARRAY)
        pointers[count++] = (struct pointer){before, is_certain ? 0 : offset};
    return count;
}

static void resolve_batch(struct edge_builder *builder, const struct batch *batch)
{
    const uint32_t **granules = builder->granules;
    const uintptr_t *starts = builder->index->addresses;
    for (size_t i = 0; i < batch->count; i++) {
        granules[i] = block_index_granule(builder->index, batch->candidates[i] >> INDEX_BITS);
        __builtin_prefetch(granules[i]);
    }
    for (size_t i = 0; i < batch->count; i++) {
        if (i + LOOK_AHEAD < batch->count && granules[i + LOOK_AHEAD]) {
            __builtin_prefetch(&starts[*granules[i + LOOK_AHEAD]]);
            __builtin_prefetch(&starts[*granules[i + LOOK_AHEAD]] + ADDRESSES_PER_LINE - 1);
        }
        uint64_t candidate = batch->candidates[i];
        struct pointer pointers[2];
        int count =
            granules[i] ? look_up(builder, granules[i], candidate >> INDEX_BITS, pointers) : 0;
        for (int each = 0; each < count; each++)
            add_pointer(builder, batch->start + candidate % (1 << INDEX_BITS) * WORD,
                        pointers[each]);
    }
}

void edges_resolve(struct edge_builder *builder)
{
    struct graph *graph = builder->graph;
    if (!builder->index) {
        builder->index = block_index_new(graph, builder->capture->addresses.items);
        array_reserve_large(&graph->pointer_ends, graph->sizes.count);
    }
    size_t candidates = 0;
    for (size_t i = 0; i < builder->batches.count; i++)
        candidates += builder->batches.items[i].count;
    array_reserve_large(&graph->pointers, graph->pointers.count + candidates * USUAL_POINTER_BYTES);
    size_t freed = 0;
    for (size_t i = 0; i < builder->batches.count; i++) {
        const struct batch *batch = &builder->batches.items[i];
        while (freed < batch->segment)
            free(builder->segments.items[freed++]);
        if (batch->area != builder->area) {
            if (builder->area)
                end_root_area(builder);
            builder->area = batch->area;
            begin_root_area(builder, batch->area->root_set, batch->area->range.start);
        }
        resolve_batch(builder, batch);
        progress_show("looking up pointers", i, builder->batches.count);
    }
    while (freed < builder->segments.count)
        free(builder->segments.items[freed++]);
    builder->batches.count = builder->segments.count = 0;
}

bool edges_find_block(struct edge_builder *builder, uintptr_t address, struct pointer *pointer)
{
    const uint32_t *granule = block_index_granule(builder->index, address);
    return granule && block_index_find(builder->index, granule, address, pointer);
}

/* A block that is in use as a thread's stack counts as reachable. */
static void add_registers(struct edge_builder *builder, const struct living_thread *thread)
{
    char *name = thread->id == builder->capture->remote.pid
                     ? xstrdup("the main thread's registers")
                     : xasprintf("registers of thread %d", (int)thread->id);
    begin_root_area(
        builder,
        graph_add_root_set(builder->graph, (struct root_set){.kind = ROOT_SET_STACK}, name), 0);
    struct pointer pointers[2];
    for (size_t i = 0; i < thread->registers.count; i++) {
        uintptr_t value = thread->registers.items[i];
        const uint32_t *granule = block_index_granule(builder->index, value);
        for (int left = granule ? look_up(builder, granule, value, pointers) : 0; left > 0; left--)
            add_root(builder, 0, pointers[left - 1]);
    }
    if (edges_find_block(builder, thread->lowest_in_use, pointers))
        add_root(builder, 0, (struct pointer){pointers->block, 0});
    end_root_area(builder);
    free(name);
}

/* An ignored block is never reported, so it is a root, as under LeakSanitizer. */
static void add_ignored_blocks_as_roots(struct edge_builder *builder)
{
    if (!builder->in_ignored_blocks.count)
        return;
    begin_root_area(builder,
                    graph_add_root_set(builder->graph, (struct root_set){.kind = ROOT_SET_MAPPING},
                                       "blocks that --ignore-fn left out"),
                    0);
    for (size_t i = 0; i < builder->in_ignored_blocks.count; i++)
        add_root(builder, builder->in_ignored_blocks.items[i].address,
                 builder->in_ignored_blocks.items[i].pointer);
    end_root_area(builder);
}

/* To LeakSanitizer, a pointer into the middle of a block is as good as any. */
static void add_excused_blocks(struct edge_builder *builder)
{
    const struct capture *capture = builder->capture;
    if (!capture->excused.count)
        return;
    begin_root_area(builder,
                    graph_add_root_set(builder->graph, (struct root_set){.kind = ROOT_SET_MAPPING},
                                       "__lsan_ignore_object and root regions"),
                    0);
    for (size_t i = 0; i < capture->excused.count; i++) {
        struct pointer pointer;
        if (edges_find_block(builder, capture->excused.items[i], &pointer))
            add_root(builder, 0, (struct pointer){pointer.block, 0});
    }
    end_root_area(builder);
}

static void add_piece(struct edge_builder *builder, struct listed_piece listed)
{
    struct pointer place;
    if (edges_find_block(builder, listed.start, &place)) {
        listed.piece.block = place.block;
        array_push(&builder->graph->inner_starts, (struct inner_start){place.block, place.offset});
    }
    array_push(&builder->graph->pieces, listed.piece);
}

void edges_finish(struct edge_builder *builder)
{
    const struct capture *capture = builder->capture;
    edges_resolve(builder);
    if (builder->area)
        end_root_area(builder);
    while (builder->graph->pointer_ends.count < builder->graph->sizes.count)
        graph_end_pointers(builder->graph);
    add_ignored_blocks_as_roots(builder);
    add_excused_blocks(builder);
    for (size_t i = 0; i < capture->threads.count; i++)
        add_registers(builder, &capture->threads.items[i]);
    for (size_t i = 0; i < capture->pieces.count; i++)
        add_piece(builder, capture->pieces.items[i]);
}
