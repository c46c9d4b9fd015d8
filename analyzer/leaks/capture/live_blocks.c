/* Reads the target's block table. */
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/leaks/capture/block_index.h"
#include "analyzer/leaks/capture/capturing.h"
#include "recording.h"

enum {
    GRANULE_BYTES = 1 << GRANULE_BITS,
    CHUNK_HEADER_BYTES = 16,
    CHUNK_FLAGS = 7,
    PREVIOUS_IS_IN_USE = 1,
    IS_MAPPED = 2,
    CHUNKS_LOOKED_AHEAD = 4,
    ARENA_HEADER_LIMIT = 4096
};

/* A leaf of a table, and the address of its first slot. */
struct leaf {
    uintptr_t start, place;
};

typedef ARRAY(struct leaf) leaf_list;

struct found_block {
    uintptr_t address;
    uint64_t size;
    uint32_t row; /* With ROW_HAS_IGNORED_BYTES, if that is set. */
};

struct listing {
    struct capture *capture;
    struct window table, wide_table, heap, directory;
    leaf_list wide_leaves;
    ARRAY(struct found_block) large;
    size_t large_taken, area;
    uintptr_t last_address;
    struct id_map origin_of_row;
};

static int compare_leaves(const void *left, const void *right)
{
    const struct leaf *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* In order of address, so the planes of one stretch lie side by side. */
static leaf_list list_leaves(const struct remote *remote, uintptr_t newest, unsigned granule_bits)
{
    enum { MOST_BRANCHES = 1 << 20 };
    leaf_list leaves = {0};
    uintptr_t branch = remote_word(remote, newest);
    for (int count = 0; branch && count < MOST_BRANCHES; count++) {
        bool is_used[BRANCH_LEAVES / LEAVES_PER_PAGE];
        uintptr_t places[LEAVES_PER_PAGE],
            start = remote_word(remote, branch + offsetof(struct branch, start));
        remote_read(remote, branch + offsetof(struct branch, used_pages), is_used, sizeof is_used);
        for (size_t first = 0; first < BRANCH_LEAVES; first += LEAVES_PER_PAGE) {
            if (!is_used[first / LEAVES_PER_PAGE])
                continue;
            remote_read(remote, branch + first * sizeof *places, places, sizeof places);
            for (size_t i = 0; i < LEAVES_PER_PAGE; i++)
                if (places[i])
                    array_push(&leaves,
                               (struct leaf){start + ((first + i) << (granule_bits + LEAF_BITS)),
                                             places[i]});
        }
        branch = remote_word(remote, branch + offsetof(struct branch, older));
    }
    if (leaves.count > 0)
        qsort(leaves.items, leaves.count, sizeof *leaves.items, compare_leaves);
    return leaves;
}

static uintptr_t word_at(struct window *window, uintptr_t address)
{
    const uintptr_t *word = window_at(window, address, sizeof *word);
    return word ? *word : 0;
}

/* A forked child's table names rows that only its memory has, and not its recording. */
static struct origin read_origin(struct listing *listing, uint32_t id)
{
    const struct capture *capture = listing->capture;
    uintptr_t group = id / REC_ROW_GROUP, bases = capture->layout.rows;
    if (group >= NEAR_GROUPS)
        bases = remote_word(&capture->remote, bases + offsetof(struct directory, far));
    struct rec_row row;
    remote_read(&capture->remote,
                word_at(&listing->directory, bases + group * sizeof bases) + id * sizeof row, &row,
                sizeof row);
    uint32_t thread = rec_stamp_thread(row.stamp);
    return (struct origin){row.node,
                           thread < capture->layout.first_own_thread ? REC_THREAD_INHERITED
                           : thread % 2                              ? REC_THREAD_OTHERS
                                                                     : thread,
                           NO_ID};
}

static uint32_t origin_of(struct listing *listing, uint32_t row)
{
    struct graph *graph = listing->capture->graph;
    uint32_t origin = id_map_intern(&listing->origin_of_row, row, (uint32_t)graph->origins.count);
    if (origin == graph->origins.count)
        array_push(&graph->origins, read_origin(listing, row));
    return origin;
}

static void add_block(struct listing *listing, struct found_block block)
{
    listing->last_address = block.address;
    if (block.row == ROW_HAS_IGNORED_BYTES) {
        array_push(&listing->capture->ignored,
                   (struct address_range){block.address, block.address + block.size});
        return;
    }
    graph_add_block(listing->capture->graph, block.size, origin_of(listing, block.row % ROW_FLAGS));
    array_push(&listing->capture->addresses, block.address);
}

static void add_large_blocks_before(struct listing *listing, uintptr_t address)
{
    while (listing->large_taken < listing->large.count &&
           listing->large.items[listing->large_taken].address < address)
        add_block(listing, listing->large.items[listing->large_taken++]);
}

static void list_large_blocks(struct listing *listing)
{
    const struct capture *capture = listing->capture;
    leaf_list leaves = list_leaves(&capture->remote, capture->layout.large_entries, SLOT_SIZE_BITS);
    for (size_t i = 0; i < leaves.count; i++) {
        const struct large_entry *entries =
            window_at(&listing->table, leaves.items[i].place, LEAF_SLOTS * sizeof *entries);
        for (size_t slot = 0; entries && slot < LEAF_SLOTS; slot++) {
            struct large_entry entry = entries[slot];
            if (entry.row & ~ROW_IS_WATCHED)
                array_push(&listing->large,
                           (struct found_block){leaves.items[i].start + slot * LARGE_BLOCK_BYTES +
                                                    entry.offset,
                                                (uint64_t)entry.size_high << 32 | entry.size_low,
                                                entry.row & ~ROW_IS_WATCHED});
        }
    }
    array_free(&leaves);
}

static int compare_blocks(const void *left, const void *right)
{
    const struct found_block *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Their addresses are exact, as those of large blocks are, so they join that list. */
static void list_close_blocks(struct listing *listing)
{
    const struct capture *capture = listing->capture;
    leaf_list leaves = list_leaves(&capture->remote, capture->layout.close_entries, GRANULE_BITS);
    for (size_t i = 0; i < leaves.count; i++) {
        const struct wide_entry *entries =
            window_at(&listing->table, leaves.items[i].place, LEAF_SLOTS * sizeof *entries);
        for (size_t slot = 0; entries && slot < LEAF_SLOTS; slot++)
            if (entries[slot].row & ~ROW_IS_WATCHED)
                array_push(&listing->large,
                           (struct found_block){leaves.items[i].start + slot * GRANULE_BYTES,
                                                entries[slot].size,
                                                entries[slot].row & ~ROW_IS_WATCHED});
    }
    if (leaves.count > 0 && listing->large.count > 0)
        qsort(listing->large.items, listing->large.count, sizeof *listing->large.items,
              compare_blocks);
    array_free(&leaves);
}

static uint64_t chunk_size_at(struct listing *listing, uintptr_t block)
{
    return word_at(&listing->heap, block - sizeof(uint64_t)) & ~(uint64_t)CHUNK_FLAGS;
}

static bool chunk_fits(uint64_t chunk_size, uint64_t size)
{
    return chunk_size - glibc_chunk_for(size) <= GRANULE_BYTES;
}

/* How many chunks in a row look right from here. */
static int likeness_of_chunk(struct listing *listing, uintptr_t block, uint64_t size)
{
    uint64_t chunk_size = chunk_size_at(listing, block);
    if (block % LARGE_BLOCK_BYTES == CHUNK_HEADER_BYTES && chunk_size % LARGE_BLOCK_BYTES == 0 &&
        word_at(&listing->heap, block - sizeof chunk_size) & IS_MAPPED)
        return 1;
    if (!chunk_fits(chunk_size, size) ||
        !(word_at(&listing->heap, block + chunk_size - sizeof chunk_size) & PREVIOUS_IS_IN_USE))
        return 0;
    int count = 0;
    for (; count < CHUNKS_LOOKED_AHEAD && chunk_size >= GRANULE_BYTES &&
           chunk_size % CHUNK_HEADER_BYTES == 0 && chunk_size < UINT32_MAX;
         count++)
        chunk_size = chunk_size_at(listing, block += chunk_size);
    return count;
}

/* Returns the block in the granule, or 0 if the chunks from `at` on do not lead to it. */
static uintptr_t follow_chunks(struct listing *listing, uintptr_t at, uintptr_t granule,
                               uint64_t size)
{
    for (uint64_t step; at < granule && (step = chunk_size_at(listing, at)) >= GRANULE_BYTES &&
                        step % CHUNK_HEADER_BYTES == 0 &&
                        step <= granule + CHUNK_HEADER_BYTES - at;)
        at += step;
    return at - granule < GRANULE_BYTES && chunk_fits(chunk_size_at(listing, at), size) ? at : 0;
}

/* With one plane, the table does not say in which half of its granule a block starts. But glibc's
 * chunks tile an arena, so their sizes lead there from the block before, or from the arena's first
 * chunk. Only outside arenas is the half guessed from which one has a plausible header. */
static uintptr_t find_chunk(struct listing *listing, uintptr_t granule, uint64_t size)
{
    const struct capture *capture = listing->capture;
    uintptr_t second = granule + CHUNK_HEADER_BYTES;
    uintptr_t found =
        !listing->last_address ? 0 : follow_chunks(listing, listing->last_address, granule, size);
    while (!found && listing->area + 1 < capture->areas.count &&
           capture->areas.items[listing->area].range.end <= second)
        listing->area++;
    const struct area *area = &capture->areas.items[listing->area];
    for (uintptr_t first = (area->range.start + GRANULE_BYTES - 1) & -(uintptr_t)CHUNK_HEADER_BYTES;
         !found && area->use == AREA_ARENA && first < area->range.start + ARENA_HEADER_LIMIT;
         first += CHUNK_HEADER_BYTES)
        if (word_at(&listing->heap, first - sizeof first) & PREVIOUS_IS_IN_USE)
            found = follow_chunks(listing, first, granule, size);
    return found ? found
           : likeness_of_chunk(listing, granule, size) > likeness_of_chunk(listing, second, size)
               ? granule
               : second;
}

static void add_slot(struct listing *listing, struct leaf leaf, size_t index, uint32_t slot)
{
    struct found_block block = {leaf.start + index * GRANULE_BYTES, slot % LARGE_BLOCK_BYTES,
                                slot >> SLOT_SIZE_BITS};
    if (!block.row) {
        const leaf_list *leaves = &listing->wide_leaves;
        const struct leaf *wide = !leaves->count ? NULL
                                                 : bsearch(&leaf, leaves->items, leaves->count,
                                                           sizeof leaf, compare_leaves);
        const struct wide_entry *entry =
            !wide ? NULL
                  : window_at(&listing->wide_table, wide->place + index * sizeof *entry,
                              sizeof *entry);
        if (!entry || !(block.row = entry->row & ~ROW_IS_WATCHED))
            return;
        block.size = entry->size;
    }
    add_large_blocks_before(listing, block.address);
    if (listing->capture->layout.planes == 1)
        block.address = find_chunk(listing, block.address, block.size);
    add_block(listing, block);
}

/* Returns how many planes the stretch has. */
static size_t add_stretch(struct listing *listing, const struct leaf *leaves, size_t left)
{
    uint32_t slots[MAX_PLANES][LEAF_SLOTS] = {0};
    size_t planes = 0;
    for (; planes < left && planes < MAX_PLANES &&
           leaves[planes].start / GRANULE_BYTES == leaves->start / GRANULE_BYTES;
         planes++) {
        const void *bytes = window_at(&listing->table, leaves[planes].place, sizeof *slots);
        if (bytes)
            memcpy(slots[planes], bytes, sizeof *slots);
    }
    for (size_t index = 0; index < LEAF_SLOTS; index++)
        for (size_t plane = 0; plane < planes; plane++)
            if (slots[plane][index])
                add_slot(listing, leaves[plane], index, slots[plane][index]);
    return planes;
}

static void add_pieces(struct listing *listing)
{
    struct capture *capture = listing->capture;
    struct graph *graph = capture->graph;
    const struct pool_piece *seen;
    for (uintptr_t at = remote_word(&capture->remote, capture->layout.pieces);
         (seen = window_at(&listing->table, at, sizeof *seen)); at = (uintptr_t)seen->older) {
        if (seen->kind == NO_PIECE)
            continue;
        struct pointer place;
        const uint32_t *granule = block_index_granule(capture->index, seen->start);
        bool is_inside = granule && block_index_find(capture->index, granule, seen->start, &place);
        if (is_inside)
            array_push(&graph->entrances, (struct entrance){place.block, place.offset});
        array_push(&graph->pieces,
                   (struct piece){is_inside ? place.block : NO_ID, origin_of(listing, seen->row),
                                  seen->size, seen->size - seen->carved_bytes,
                                  seen->kind == PIECE_IN_BLOCK ? seen->size : 0});
    }
}

void capture_blocks(struct capture *capture)
{
    const struct window closed = {.capture = capture};
    struct listing listing = {
        capture,
        .table = closed,
        .wide_table = closed,
        .heap = closed,
        .directory = closed,
        .wide_leaves = list_leaves(&capture->remote, capture->layout.wide_entries, GRANULE_BITS)};
    list_large_blocks(&listing);
    list_close_blocks(&listing);
    leaf_list leaves = list_leaves(&capture->remote, capture->layout.slots, GRANULE_BITS);
    for (size_t i = 0; i < leaves.count;) {
        progress_show("listing the blocks", i, leaves.count);
        i += add_stretch(&listing, leaves.items + i, leaves.count - i);
    }
    add_large_blocks_before(&listing, UINTPTR_MAX);
    capture->index = block_index_new(capture->graph, capture->addresses.items);
    add_pieces(&listing);
    array_free(&leaves);
    array_free(&listing.wide_leaves);
    array_free(&listing.large);
    id_map_free(&listing.origin_of_row);
    free(listing.table.bytes);
    free(listing.wide_table.bytes);
    free(listing.heap.bytes);
    free(listing.directory.bytes);
}

const struct address_range *capture_next_ignored(const struct capture *capture, size_t *from,
                                                 uintptr_t address)
{
    while (*from < capture->ignored.count && capture->ignored.items[*from].end <= address)
        ++*from;
    return *from < capture->ignored.count ? &capture->ignored.items[*from] : NULL;
}
