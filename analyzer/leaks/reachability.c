/* Marks the graph from its roots, as a garbage collector would, and sums up what it finds. */
#include "analyzer/leaks/graph.h"

#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/analysis/ranking.h"
#include "analyzer/base/text.h"
#include "analyzer/blame/blame.h"
#include "analyzer/leaks/block_types.h"
#include "analyzer/leaks/retainers.h"
#include "analyzer/leaks/roots.h"

enum {
    LEAK_KIND_MASK = 3, /* A block starts as definitely lost. */
    IS_SHARED = 4,      /* Several roots reach it. */
    IS_SWEPT = 8,       /* The search for shared blocks has followed its pointers. */
    BLOCKS_PER_SHOWING = 1 << 16,
    LOOK_AHEAD = 8,
    PLACED_FRACTION =
        1000, /* The source line is looked up for a root that keeps this share of the heap alive. */
};

/* What marking needs to know of an origin. */
struct origin_traits {
    uint32_t site;
    uint32_t group; /* Its type, its function and that one's caller, so a view can still fold a
                       wrapper. */
    bool is_system; /* The loader or the allocator, which keep pointers into their blocks. */
    bool is_allocators_own; /* An allocator's constructor: tcmalloc's drops a block in every
                               program. */
    bool makes_arrays;      /* It calls operator new[]. */
};

struct marker {
    const struct graph *graph;
    struct inspection *inspection;
    struct root_namer *namer;
    struct origin_traits *traits; /* By origin. */
    struct path_tree tree;
    unsigned char *states; /* By block. */
    uint32_t *links; /* By block: its path node; or, if it is lost, a block that it hangs from. */
    uint32_t *queue;
    size_t taken, queued;
    struct id_map findings, sizes;
};

static const char *innermost_module(const struct profile *profile, uint32_t stack)
{
    uint32_t module =
        stack ? profile->frames.items[profile->stacks.items[stack].frame].module : NO_ID;
    return module == NO_ID ? "" : lbasename(profile->modules.items[module].path);
}

static bool is_loader(const char *name)
{
    return strncmp(name, "ld-linux", strlen("ld-linux")) == 0;
}

static bool is_allocators_constructor(const struct profile *profile, uint32_t stack)
{
    uint32_t outer = stack;
    while (is_allocators_library(innermost_module(profile, outer)))
        outer = profile->stacks.items[outer].caller;
    return outer != stack && is_loader(innermost_module(profile, outer));
}

static struct origin_traits *describe_origins(const struct graph *graph,
                                              const struct profile *profile)
{
    const struct selectors selectors = SELECTORS_DEFAULTS;
    struct blame *blame = blame_new(profile, &selectors);
    struct origin_traits *traits = xcalloc(graph->origins.count, sizeof *traits);
    struct id_map functions = {0}, groups = {0};
    for (size_t i = 0; i < graph->origins.count; i++) {
        uint32_t site = graph->origins.items[i].site, stack = profile->sites.items[site].stack;
        struct cursor first = blame_first(blame, stack),
                      caller = ranking_outer_caller(blame, first);
        uint64_t key = id_pair(
            blame->call_sites[first.call_site].function,
            caller.call_site == NO_ID ? NO_ID : blame->call_sites[caller.call_site].function);
        key = id_pair(id_map_intern(&functions, key, (uint32_t)functions.count),
                      profile->sites.items[site].type);
        const char *module = innermost_module(profile, stack),
                   *callee = profile_callee(profile, stack);
        traits[i] =
            (struct origin_traits){site, id_map_intern(&groups, key, (uint32_t)groups.count),
                                   is_loader(module) || is_allocators_library(module),
                                   is_allocators_constructor(profile, stack),
                                   callee && strncmp(callee, "_Zna", strlen("_Zna")) == 0};
    }
    id_map_free(&functions);
    id_map_free(&groups);
    blame_free(blame);
    return traits;
}

static const struct origin_traits *traits_of(const struct marker *marker, uint32_t block)
{
    return &marker->traits[marker->graph->origin_ids.items[block]];
}

static enum leak_kind leak_kind_of(const struct marker *marker, uint32_t block)
{
    return marker->states[block] & LEAK_KIND_MASK;
}

/* A pointer just past a block counts only if `new T[0]` may have given it. */
static inline bool points_to_block(const struct marker *marker, struct pointer pointer)
{
    return !pointer.offset || pointer.offset < graph_size(marker->graph, pointer.block) ||
           traits_of(marker, pointer.block)->makes_arrays;
}

static inline bool leads_to_new_block(const struct marker *marker, struct pointer pointer,
                                      enum leak_kind leak_kind)
{
    return leak_kind_of(marker, pointer.block) == LEAK_DEFINITE &&
           points_to_block(marker, pointer) &&
           (leak_kind == LEAK_POSSIBLE || !pointer.offset ||
            graph_is_start_pointer(marker->graph, pointer) ||
            traits_of(marker, pointer.block)->is_system);
}

static void mark_block(struct marker *marker, uint32_t block, uint32_t from,
                       enum leak_kind leak_kind)
{
    const struct origin_traits *origin = traits_of(marker, block);
    /* In a list, the queue is too short for any other look ahead. */
    __builtin_prefetch(graph_pointers_of(marker->graph, block).at);
    marker->states[block] = (unsigned char)leak_kind;
    marker->links[block] = path_node_child(&marker->tree, from, origin->group, origin->site, false);
    marker->queue[marker->queued++] = block;
}

/* Blocks are met in no order, so without these each would cost several cache misses in a row. */
static void fetch_block(const struct marker *marker, uint32_t block)
{
    __builtin_prefetch(&marker->graph->pointer_ends.items[block]);
    __builtin_prefetch(&marker->graph->origin_ids.items[block]);
    __builtin_prefetch(&marker->links[block], 1);
}

static void fetch_pointers_ahead(const struct marker *marker, size_t taken)
{
    if (taken + LOOK_AHEAD < marker->queued)
        __builtin_prefetch(graph_pointers_of(marker->graph, marker->queue[taken + LOOK_AHEAD]).at);
}

/* Breadth first, so the block that first reaches another gives it its shortest way. */
static void mark_queued(struct marker *marker, enum leak_kind leak_kind)
{
    while (marker->taken < marker->queued) {
        fetch_pointers_ahead(marker, marker->taken);
        uint32_t block = marker->queue[marker->taken++];
        for (struct stream_cursor cursor = graph_pointers_of(marker->graph, block);
             cursor.at < cursor.end;) {
            struct pointer pointer = stream_take_pointer(&cursor, block);
            fetch_block(marker, pointer.block);
            if (leads_to_new_block(marker, pointer, leak_kind))
                mark_block(marker, pointer.block, marker->links[block], leak_kind);
        }
        if (marker->taken % BLOCKS_PER_SHOWING == 0)
            progress_show("following pointers", marker->taken, marker->graph->sizes.count);
    }
}

static bool counts_as_root(const struct marker *marker, const struct root_area *area,
                           uint32_t block)
{
    return marker->graph->root_sets.items[area->root_set].kind != ROOT_SET_STALE ||
           traits_of(marker, block)->is_system;
}

/* Roots are followed one kind at a time, so that a block goes to the variable that keeps it, and
 * not to a thread's stack that also points to it. */
static void mark_from_roots(struct marker *marker, enum leak_kind leak_kind)
{
    const struct graph *graph = marker->graph;
    marker->taken = 0;
    for (enum root_set_kind kind = 0; kind <= ROOT_SET_STALE && marker->queued < graph->sizes.count;
         kind++) {
        for (size_t i = 0; i < graph->root_areas.count; i++) {
            const struct root_area *area = &graph->root_areas.items[i];
            for (struct root_walk walk = graph_roots_in(graph, area);
                 graph->root_sets.items[area->root_set].kind == kind && graph_next_root(&walk);)
                if (leads_to_new_block(marker, walk.pointer, leak_kind) &&
                    counts_as_root(marker, area, walk.pointer.block))
                    mark_block(
                        marker, walk.pointer.block,
                        path_node_of_root(
                            &marker->tree,
                            root_namer_find(marker->namer, (uint32_t)area->root_set, walk.address)),
                        leak_kind);
        }
        mark_queued(marker, leak_kind);
    }
}

static void mark_allocators_own(struct marker *marker)
{
    const struct graph *graph = marker->graph;
    uint32_t root_set = 0;
    while (root_set < graph->root_sets.count &&
           graph->root_sets.items[root_set].kind != ROOT_SET_STALE)
        root_set++;
    for (uint32_t block = 0; block < graph->sizes.count && root_set < graph->root_sets.count;
         block++)
        if (leak_kind_of(marker, block) == LEAK_DEFINITE &&
            traits_of(marker, block)->is_allocators_own)
            mark_block(
                marker, block,
                path_node_of_root(&marker->tree, root_namer_find(marker->namer, root_set, 0)),
                LEAK_REACHABLE);
    mark_queued(marker, LEAK_REACHABLE);
}

static uint32_t root_of(const struct marker *marker, uint32_t block)
{
    return marker->tree.path_nodes.items[marker->links[block]].root;
}

static void share_unless_of(struct marker *marker, uint32_t block, uint32_t root)
{
    if (marker->states[block] & IS_SHARED || (root != NO_ID && root_of(marker, block) == root))
        return;
    marker->states[block] |= IS_SHARED;
    if (marker->states[block] & IS_SWEPT) {
        __builtin_prefetch(graph_pointers_of(marker->graph, block).at);
        marker->queue[marker->queued++] = block;
    }
}

static void share_targets_unless_of(struct marker *marker, uint32_t block, uint32_t root)
{
    for (struct stream_cursor cursor = graph_pointers_of(marker->graph, block);
         cursor.at < cursor.end;) {
        struct pointer pointer = stream_take_pointer(&cursor, block);
        if (points_to_block(marker, pointer))
            share_unless_of(marker, pointer.block, root);
    }
}

static void fetch_targets(const struct marker *marker, uint32_t block)
{
    for (struct stream_cursor cursor = graph_pointers_of(marker->graph, block);
         cursor.at < cursor.end;) {
        uint32_t target = stream_take_pointer(&cursor, block).block;
        __builtin_prefetch(&marker->states[target]);
        if (!(marker->states[block] & IS_SHARED))
            __builtin_prefetch(&marker->links[target]);
    }
}

/* Goes through the blocks in the order in which they were reached, which the queue still has. So
 * their memory can be fetched ahead, and sharing mostly spreads forwards. Blocks that become shared
 * after their turn are queued again, in the part of the queue that has been passed. */
static void sweep_for_shared(struct marker *marker, size_t reached)
{
    const uint32_t *order = marker->queue;
    for (size_t i = 0; i < reached; i++) {
        if (i + 3 * (size_t)LOOK_AHEAD < reached) {
            uint32_t far = order[i + 3 * (size_t)LOOK_AHEAD];
            __builtin_prefetch(&marker->graph->pointer_ends.items[far]);
            __builtin_prefetch(&marker->states[far]);
            __builtin_prefetch(&marker->links[far]);
            __builtin_prefetch(
                graph_pointers_of(marker->graph, order[i + 2 * (size_t)LOOK_AHEAD]).at);
            fetch_targets(marker, order[i + LOOK_AHEAD]);
        }
        uint32_t block = order[i];
        marker->states[block] |= IS_SWEPT;
        share_targets_unless_of(marker, block,
                                marker->states[block] & IS_SHARED ? NO_ID : root_of(marker, block));
    }
}

/* A block is shared if a pointer leads to it from another root's share, or from a shared block. */
static void find_shared(struct marker *marker)
{
    const struct graph *graph = marker->graph;
    size_t reached = marker->queued;
    marker->queued = 0;
    for (size_t i = 0; i < graph->root_areas.count; i++) {
        const struct root_area *area = &graph->root_areas.items[i];
        for (struct root_walk walk = graph_roots_in(graph, area); graph_next_root(&walk);)
            if (points_to_block(marker, walk.pointer) &&
                counts_as_root(marker, area, walk.pointer.block))
                share_unless_of(
                    marker, walk.pointer.block,
                    root_namer_find(marker->namer, (uint32_t)area->root_set, walk.address));
    }
    sweep_for_shared(marker, reached);
    for (size_t taken = 0; taken < marker->queued; taken++) {
        fetch_pointers_ahead(marker, taken);
        share_targets_unless_of(marker, marker->queue[taken], NO_ID);
    }
}

/* Each lost block in turn marks the lost blocks that it reaches as indirectly lost. So one block of
 * each cycle stays definitely lost. */
static void find_indirect(struct marker *marker)
{
    for (uint32_t leader = 0; leader < marker->graph->sizes.count; leader++) {
        if (leak_kind_of(marker, leader) != LEAK_DEFINITE)
            continue;
        marker->links[leader] = marker->queue[0] = leader;
        for (marker->queued = 1; marker->queued > 0;) {
            uint32_t block = marker->queue[--marker->queued];
            for (struct stream_cursor cursor = graph_pointers_of(marker->graph, block);
                 cursor.at < cursor.end;) {
                struct pointer pointer = stream_take_pointer(&cursor, block);
                uint32_t target = pointer.block;
                if (target == leader || !points_to_block(marker, pointer) ||
                    leak_kind_of(marker, target) != LEAK_DEFINITE)
                    continue;
                marker->states[target] = LEAK_INDIRECT;
                marker->links[target] = leader;
                marker->queue[marker->queued++] = target;
            }
        }
    }
}

static uint32_t find_leader(struct marker *marker, uint32_t block)
{
    while (marker->links[block] != block)
        block = marker->links[block] = marker->links[marker->links[block]];
    return block;
}

static struct finding finding_of(struct marker *marker, uint32_t block)
{
    struct finding finding = {traits_of(marker, block)->site, leak_kind_of(marker, block),
                              marker->links[block], .rule = NO_ID};
    if (leak_kind_is_lost(finding.leak_kind))
        finding.link = traits_of(marker, find_leader(marker, block))->site;
    return finding;
}

static void add_finding(struct marker *marker, struct finding finding, struct amount amount)
{
    struct inspection *inspection = marker->inspection;
    uint32_t id = id_map_intern(&marker->findings,
                                id_pair(finding.site << 2 | finding.leak_kind, finding.link),
                                (uint32_t)inspection->findings.count);
    if (id == inspection->findings.count)
        array_push(&inspection->findings, finding);
    amount_add(&inspection->findings.items[id].amount, amount);
}

static void add_size(struct marker *marker, uint32_t site, uint64_t bytes, int64_t blocks)
{
    struct inspection *inspection = marker->inspection;
    struct live_size size = {site, .bucket = bytes ? 64 - (uint32_t)__builtin_clzll(bytes) : 0};
    uint32_t id = id_map_intern(&marker->sizes, id_pair(site, size.bucket),
                                (uint32_t)inspection->sizes.count);
    if (id == inspection->sizes.count)
        array_push(&inspection->sizes, size);
    amount_add(&inspection->sizes.items[id].amount,
               (struct amount){(int64_t)bytes * blocks, blocks});
}

static void add_piece(struct marker *marker, const struct piece *piece)
{
    const struct origin_traits *origin = &marker->traits[piece->origin];
    struct finding finding = {.leak_kind = LEAK_REACHABLE, .rule = NO_ID};
    if (piece->block != NO_ID) {
        finding = finding_of(marker, piece->block);
        add_finding(marker, finding, (struct amount){-(int64_t)piece->taken_bytes, 0});
    } else {
        finding.link = path_node_of_root(&marker->tree, root_namer_find_pools(marker->namer));
        marker->inspection->roots.items[marker->tree.path_nodes.items[finding.link].root]
            .sole_bytes += (int64_t)piece->own_bytes;
    }
    finding.site = origin->site;
    if (!leak_kind_is_lost(finding.leak_kind))
        finding.link =
            path_node_child(&marker->tree, finding.link, origin->group, origin->site, false);
    add_finding(marker, finding, (struct amount){(int64_t)piece->own_bytes, 1});
    add_size(marker, origin->site, piece->size, 1);
}

static bool are_alike(const struct marker *marker, uint32_t one, uint32_t other)
{
    const struct graph *graph = marker->graph;
    return marker->states[one] == marker->states[other] &&
           marker->links[one] == marker->links[other] &&
           graph->origin_ids.items[one] == graph->origin_ids.items[other] &&
           graph_size(graph, one) == graph_size(graph, other);
}

static void sum_up(struct marker *marker)
{
    struct inspection *inspection = marker->inspection;
    for (uint32_t block = 0, alike; block < marker->graph->sizes.count; block += alike) {
        for (alike = 1;
             block + alike < marker->graph->sizes.count && are_alike(marker, block, block + alike);)
            alike++;
        uint64_t bytes = graph_size(marker->graph, block);
        struct amount amount = {(int64_t)(bytes * alike), alike};
        struct finding finding = finding_of(marker, block);
        if (!leak_kind_is_lost(finding.leak_kind) && !(marker->states[block] & IS_SHARED))
            inspection->roots.items[root_of(marker, block)].sole_bytes += amount.bytes;
        add_finding(marker, finding, amount);
        add_size(marker, finding.site, bytes, alike);
    }
    for (size_t i = 0; i < marker->graph->pieces.count; i++)
        add_piece(marker, &marker->graph->pieces.items[i]);
    for (size_t i = 0; i < marker->graph->origins.count; i++)
        if (marker->graph->pinned_bytes.items[i])
            array_push(&inspection->pins,
                       (struct pin){marker->traits[i].site, marker->graph->pinned_bytes.items[i]});
    for (size_t i = 0; i < marker->tree.path_nodes.count; i++)
        array_push(&inspection->path_nodes, marker->tree.path_nodes.items[i]);
}

static void place_large_roots(struct marker *marker)
{
    const struct inspection *inspection = marker->inspection;
    int64_t *held = xcalloc(inspection->roots.count, sizeof *held), total = 0;
    for (size_t i = 0; i < inspection->findings.count; i++) {
        const struct finding *finding = &inspection->findings.items[i];
        if (leak_kind_is_lost(finding->leak_kind))
            continue;
        held[inspection->path_nodes.items[finding->link].root] += finding->amount.bytes;
        total += finding->amount.bytes;
    }
    for (uint32_t root = 0; root < inspection->roots.count; root++)
        if (held[root] > total / PLACED_FRACTION)
            root_namer_place(marker->namer, root);
    free(held);
}

static void *new_array(size_t count, size_t size)
{
    return prefer_huge_pages(xcalloc(count, size), count * size);
}

static bool is_all_reached(const struct marker *marker)
{
    return marker->queued == marker->graph->sizes.count;
}

bool graph_classify(struct graph *graph, struct profile *profile, struct symbolizer *symbolizer)
{
    size_t count = graph->sizes.count;
    profile->inspection = xcalloc(1, sizeof *profile->inspection);
    profile->inspection->pause_ns = graph->facts.pause_ns;
    memcpy(profile->inspection->resident, graph->facts.resident, sizeof graph->facts.resident);
    struct root_namer *namer = root_namer_new(graph, profile, symbolizer);
    struct block_types *types = block_types_find(graph, profile, namer, symbolizer);
    struct marker marker = {graph,
                            profile->inspection,
                            namer,
                            describe_origins(graph, profile),
                            .states = new_array(count, 1),
                            .links = new_array(count, sizeof(uint32_t)),
                            .queue = new_array(count, sizeof(uint32_t))};
    mark_from_roots(&marker, LEAK_REACHABLE);
    mark_allocators_own(&marker);
    mark_from_roots(&marker, LEAK_POSSIBLE);
    bool is_decided = !graph->facts.gap[0] || is_all_reached(&marker);
    if (is_decided) {
        find_shared(&marker);
        find_indirect(&marker);
        sum_up(&marker);
        place_large_roots(&marker);
        sum_up_wastes(graph, profile);
        for (uint32_t block = 0; block < count; block++)
            if (leak_kind_is_lost(leak_kind_of(&marker, block)))
                marker.links[block] = NO_ID;
        block_types_name_fields(types, marker.links);
    }
    block_types_free(types);
    root_namer_free(marker.namer);
    path_tree_free(&marker.tree);
    id_map_free(&marker.findings);
    id_map_free(&marker.sizes);
    free(marker.traits);
    free(marker.states);
    free(marker.links);
    free(marker.queue);
    if (!is_decided) {
        inspection_free(profile->inspection);
        profile->inspection = NULL;
    }
    return is_decided;
}
