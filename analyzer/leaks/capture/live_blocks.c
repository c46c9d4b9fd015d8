/* Reads the target's block table. */
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/leaks/capture/chunks.h"
#include "recording.h"

enum { RECENT_ROWS = 1024 };

/* A leaf of a table, and the address of its first slot. */
struct leaf {
    uintptr_t start, place;
};

typedef ARRAY(struct leaf) leaf_list;

struct found_block {
    uintptr_t address;
    uint64_t size;
    uint32_t row; /* With ROW_HAS_IGNORED_BYTES, if that is set. */
    bool is_unplaced;
};

struct listing {
    struct capture *capture;
    struct window table, wide_table, directory;
    struct chunk_walk ignored_chunks;
    leaf_list wide_leaves;
    ARRAY(struct found_block) large;
    size_t large_taken;
    struct id_map origin_of_row;
    struct {
        uint32_t row, origin;
    } recent[RECENT_ROWS]; /* A cache before that map. No block has row 0. */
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

static uint32_t look_up_origin(struct listing *listing, uint32_t row)
{
    struct graph *graph = listing->capture->graph;
    uint32_t origin = id_map_intern(&listing->origin_of_row, row, (uint32_t)graph->origins.count);
    if (origin == graph->origins.count)
        array_push(&graph->origins, read_origin(listing, row));
    listing->recent[row % RECENT_ROWS].row = row;
    return listing->recent[row % RECENT_ROWS].origin = origin;
}

static void add_ignored_block(struct listing *listing, struct found_block block)
{
    struct chunk_walk *walk = &listing->ignored_chunks;
    if (block.is_unplaced)
        walk->next_block = block.address = chunk_walk_find(walk, block.address, block.size);
    array_push(&listing->capture->ignored,
               (struct address_range){block.address, block.address + block.size});
}

static inline void add_block(struct listing *listing, struct found_block block)
{
    struct capture *capture = listing->capture;
    uint32_t row = block.row % ROW_FLAGS;
    if (!row) {
        add_ignored_block(listing, block);
        return;
    }
    graph_add_block(capture->graph, block.size,
                    listing->recent[row % RECENT_ROWS].row == row
                        ? listing->recent[row % RECENT_ROWS].origin
                        : look_up_origin(listing, row),
                    block.is_unplaced ? BLOCK_IS_UNPLACED : 0);
    capture->addresses.items[capture->addresses.count++] = block.address;
}

static inline void add_large_blocks_before(struct listing *listing, uintptr_t address)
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
                                                entry.row & ~ROW_IS_WATCHED, false});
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
                                                entries[slot].row & ~ROW_IS_WATCHED, false});
    }
    if (leaves.count > 0 && listing->large.count > 0)
        qsort(listing->large.items, listing->large.count, sizeof *listing->large.items,
              compare_blocks);
    array_free(&leaves);
}

static inline void add_slot(struct listing *listing, struct leaf leaf, size_t index, uint32_t slot)
{
    struct found_block block = {leaf.start + index * GRANULE_BYTES, slot % LARGE_BLOCK_BYTES,
                                slot >> SLOT_SIZE_BITS, listing->capture->layout.planes == 1};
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
    add_block(listing, block);
}

/* Takes the leaves that cover the same addresses, one for each plane, and returns their number.
 * Slots in use are picked out first, without a branch that could be mispredicted. */
static size_t add_leaves(struct listing *listing, const struct leaf *leaves, size_t left)
{
    static const uint32_t empty[LEAF_SLOTS];
    uint32_t slots[MAX_PLANES][LEAF_SLOTS];
    uint16_t used[MAX_PLANES * LEAF_SLOTS + 1];
    size_t planes = 0, count = 0;
    for (; planes < left && planes < MAX_PLANES &&
           leaves[planes].start / GRANULE_BYTES == leaves->start / GRANULE_BYTES;
         planes++) {
        const void *bytes = window_at(&listing->table, leaves[planes].place, sizeof *slots);
        memcpy(slots[planes], bytes ? bytes : empty, sizeof *slots);
    }
    for (size_t index = 0; planes == 1 && index < LEAF_SLOTS; index++) {
        used[count] = (uint16_t)index;
        count += slots[0][index] != 0;
    }
    for (size_t index = 0; planes > 1 && index < LEAF_SLOTS; index++) {
        for (size_t plane = 0; plane < planes; plane++) {
            used[count] = (uint16_t)(plane * LEAF_SLOTS + index);
            count += slots[plane][index] != 0;
        }
    }
    for (size_t i = 0; i < count; i++) {
        size_t plane = used[i] / LEAF_SLOTS, index = used[i] % LEAF_SLOTS;
        add_slot(listing, leaves[plane], index, slots[plane][index]);
    }
    return planes;
}

static void list_pieces(struct listing *listing)
{
    struct capture *capture = listing->capture;
    const struct pool_piece *seen;
    for (uintptr_t at = remote_word(&capture->remote, capture->layout.pieces);
         (seen = window_at(&listing->table, at, sizeof *seen)); at = (uintptr_t)seen->older)
        if (seen->kind != NO_PIECE)
            array_push(&capture->pieces,
                       (struct listed_piece){seen->start,
                                             {NO_ID, look_up_origin(listing, seen->row), seen->size,
                                              seen->size - seen->carved_bytes,
                                              seen->kind == PIECE_IN_BLOCK ? seen->size : 0}});
}

void capture_live_blocks(struct capture *capture)
{
    const struct window closed = {.capture = capture};
    struct listing listing = {
        capture,
        .table = closed,
        .wide_table = closed,
        .ignored_chunks.window = closed,
        .directory = closed,
        .wide_leaves = list_leaves(&capture->remote, capture->layout.wide_entries, GRANULE_BITS)};
    list_large_blocks(&listing);
    list_close_blocks(&listing);
    leaf_list leaves = list_leaves(&capture->remote, capture->layout.slots, GRANULE_BITS);
    /* What is reserved here and stays unused takes no memory. */
    size_t most_blocks = leaves.count * LEAF_SLOTS + listing.large.count;
    graph_reserve_blocks(capture->graph, most_blocks);
    array_reserve_large(&capture->addresses, most_blocks);
    for (size_t i = 0; i < leaves.count;) {
        progress_show("listing the blocks", i, leaves.count);
        i += add_leaves(&listing, leaves.items + i, leaves.count - i);
    }
    add_large_blocks_before(&listing, UINTPTR_MAX);
    list_pieces(&listing);
    array_free(&leaves);
    array_free(&listing.wide_leaves);
    array_free(&listing.large);
    id_map_free(&listing.origin_of_row);
    free(listing.table.bytes);
    free(listing.wide_table.bytes);
    free(listing.ignored_chunks.window.bytes);
    free(listing.directory.bytes);
}

const struct address_range *capture_next_ignored(const struct capture *capture, size_t *from,
                                                 uintptr_t address)
{
    while (*from < capture->ignored.count && capture->ignored.items[*from].end <= address)
        ++*from;
    return *from < capture->ignored.count ? &capture->ignored.items[*from] : NULL;
}
