#include "analyzer/analysis/call_tree.h"

#include <string.h>

#include "analyzer/analysis/site_groups.h"

/* Both directions first make a draft, in which a node merely comes after its parent. */

static uint32_t add_node(struct call_tree *draft, uint32_t parent, uint32_t call_site)
{
    uint32_t depth = parent == NO_ID ? 0 : draft->nodes.items[parent].depth + 1;
    array_push(&draft->nodes,
               (struct call_node){.call_site = call_site, .parent = parent, .depth = depth});
    return (uint32_t)draft->nodes.count - 1;
}

static void prune(struct call_node *parent, int64_t total)
{
    parent->pruned += total;
    parent->pruned_count++;
}

struct sibling_order {
    const struct blame *blame;
    const struct call_node *nodes;
};

static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct sibling_order *order = context;
    const struct call_node *a = &order->nodes[*(const uint32_t *)left];
    const struct call_node *b = &order->nodes[*(const uint32_t *)right];
    if (a->total != b->total)
        return a->total < b->total ? -1 : 1;
    return strcmp(blame_function_name(order->blame, b->call_site),
                  blame_function_name(order->blame, a->call_site));
}

/* Prunes the draft, puts it in order, and frees it. */
static struct call_tree finish(const struct blame *blame, struct call_tree *draft, int64_t least)
{
    struct call_node *nodes = draft->nodes.items;
    uint32_t *first_child = xcalloc(draft->nodes.count, sizeof *first_child);
    uint32_t *next_sibling = xcalloc(draft->nodes.count, sizeof *next_sibling);
    for (uint32_t i = 1; i < draft->nodes.count; i++) {
        if (nodes[i].total > 0 && nodes[i].total >= least) {
            next_sibling[i] = first_child[nodes[i].parent];
            first_child[nodes[i].parent] = i;
        } else if (nodes[i].total) {
            prune(&nodes[nodes[i].parent], nodes[i].total);
        }
    }
    struct call_tree tree = {0};
    ARRAY(uint32_t) pending = {0};
    array_push(&pending, 0);
    while (pending.count) {
        uint32_t node = pending.items[--pending.count];
        size_t first = pending.count;
        for (uint32_t child = first_child[node]; child; child = next_sibling[child]) {
            nodes[child].parent = (uint32_t)tree.nodes.count;
            array_push(&pending, child);
        }
        qsort_r(pending.items + first, pending.count - first, sizeof *pending.items,
                compare_siblings, &(struct sibling_order){blame, nodes});
        array_push(&tree.nodes, nodes[node]);
    }
    array_free(&pending);
    free(first_child);
    free(next_sibling);
    call_tree_free(draft);
    return tree;
}

struct descent {
    const struct blame *blame;
    struct call_tree draft;
    struct id_map children; /* By parent and function. */
};

static uint32_t child_at(struct descent *descent, uint32_t parent, uint32_t call_site)
{
    uint32_t fresh = (uint32_t)descent->draft.nodes.count;
    uint64_t key = id_pair(parent, descent->blame->call_sites[call_site].function);
    uint32_t child = id_map_intern(&descent->children, key, fresh);
    if (child == fresh)
        return add_node(&descent->draft, parent, call_site);
    struct call_node *node = &descent->draft.nodes.items[child];
    node->call_site = blame_join(descent->blame, node->call_site, call_site);
    return child;
}

/* Returns the node of every stack that leads to a value. */
static uint32_t *descend_stacks(struct descent *descent, const struct weights *weights)
{
    const struct profile *profile = descent->blame->profile;
    const uint32_t *first_call_site = descent->blame->index.by_frame.first;
    uint32_t *nodes = xcalloc(profile->stacks.count, sizeof *nodes);
    for (size_t i = 0; i < profile->sites.count; i++)
        for (uint32_t stack = weights->values[i] ? profile->sites.items[i].stack : 0;
             stack && !nodes[stack]; stack = profile->stacks.items[stack].caller)
            nodes[stack] = NO_ID;
    for (size_t i = 1; i < profile->stacks.count; i++) {
        if (!nodes[i])
            continue;
        struct stack stack = profile->stacks.items[i];
        nodes[i] = nodes[stack.caller];
        for (uint32_t call_site = first_call_site[stack.frame + 1];
             call_site-- > first_call_site[stack.frame];)
            if (!descent->blame->call_sites[call_site].folded)
                nodes[i] = child_at(descent, nodes[i], call_site);
    }
    return nodes;
}

struct call_tree call_tree_top_down(const struct blame *blame, const struct weights *weights,
                                    int64_t least)
{
    struct descent descent = {.blame = blame};
    add_node(&descent.draft, NO_ID, NO_ID);
    uint32_t *stack_nodes = descend_stacks(&descent, weights);
    for (size_t i = 0; i < blame->profile->sites.count; i++) {
        if (!weights->values[i])
            continue;
        uint32_t stack = blame->profile->sites.items[i].stack;
        uint32_t node = stack_nodes[stack];
        if (!node)
            node = child_at(&descent, 0, blame_first(blame, stack).call_site);
        descent.draft.nodes.items[node].self += weights->values[i];
    }
    free(stack_nodes);
    id_map_free(&descent.children);
    struct call_node *nodes = descent.draft.nodes.items;
    for (size_t i = descent.draft.nodes.count; i-- > 1;) {
        nodes[i].total += nodes[i].self;
        nodes[nodes[i].parent].total += nodes[i].total;
    }
    return finish(blame, &descent.draft, least);
}

struct call_tree call_tree_bottom_up(const struct blame *blame, const struct weights *weights,
                                     int64_t least)
{
    struct group_splitter splitter = group_splitter_start(blame, weights, false);
    struct call_tree draft = {0};
    ARRAY(struct site_group) groups = {0}; /* By node. */
    add_node(&draft, NO_ID, NO_ID);
    array_push(&groups, splitter.all);
    for (uint32_t node = 0; node < groups.count; node++) {
        struct site_group group = groups.items[node];
        struct site_groups parts =
            node ? group_split_callers(&splitter, &group) : group_split(&splitter, &group);
        draft.nodes.items[node].total = draft.nodes.items[node].self = group.value;
        for (const struct site_group *part = parts.items; part < parts.items + parts.count;
             part++) {
            draft.nodes.items[node].self -= part->value;
            if (part->value < least) {
                prune(&draft.nodes.items[node], part->value);
            } else {
                uint32_t call_site = part->heaviest.at.call_site;
                for (size_t i = 0; i < part->count; i++)
                    call_site = blame_join(blame, call_site, part->cursors[i].at.call_site);
                add_node(&draft, node, call_site);
                array_push(&groups, *part);
            }
        }
        free(parts.items);
    }
    array_free(&groups);
    group_splitter_free(&splitter);
    return finish(blame, &draft, least);
}

void call_tree_limit_children(struct call_tree *tree, size_t limit)
{
    struct call_node *nodes = tree->nodes.items;
    uint32_t *moved_to = xcalloc(tree->nodes.count, sizeof *moved_to);
    uint32_t *children = xcalloc(tree->nodes.count, sizeof *children);
    uint32_t kept = 1;
    for (size_t i = 1; i < tree->nodes.count; i++) {
        uint32_t parent = moved_to[nodes[i].parent];
        moved_to[i] = NO_ID;
        if (parent == NO_ID)
            continue;
        if (children[parent]++ >= limit) {
            prune(&nodes[parent], nodes[i].total);
            continue;
        }
        moved_to[i] = kept;
        nodes[kept] = nodes[i];
        nodes[kept++].parent = parent;
    }
    tree->nodes.count = kept;
    free(moved_to);
    free(children);
}

void call_tree_free(struct call_tree *tree)
{
    array_free(&tree->nodes);
}

static int compare_edges(const void *left, const void *right)
{
    const struct call_edge *a = left;
    const struct call_edge *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    uint64_t first = id_pair(a->caller, a->callee);
    uint64_t second = id_pair(b->caller, b->callee);
    return (first > second) - (first < second);
}

struct call_graph call_graph_build(const struct blame *blame, const struct weights *weights,
                                   bool by_line)
{
    struct call_graph graph = {0};
    struct id_map ids = {0};
    for (uint32_t i = 0; i < blame->profile->sites.count; i++) {
        const struct site *site = &blame->profile->sites.items[i];
        if (!weights->values[i])
            continue;
        struct cursor callee = blame_first(blame, site->stack);
        for (struct cursor caller = blame_next(blame, callee); caller.call_site != NO_ID;
             callee = caller, caller = blame_next(blame, caller)) {
            uint32_t from = blame->call_sites[caller.call_site].function;
            uint32_t to = blame->call_sites[callee.call_site].function;
            if (from == to)
                continue;
            uint32_t id = id_map_intern(
                &ids, id_pair(by_line ? blame->call_sites[caller.call_site].line_id : from, to),
                (uint32_t)graph.edges.count);
            if (id >= graph.edges.count)
                array_push(&graph.edges,
                           (struct call_edge){caller.call_site, callee.call_site, NO_ID, 0, 0});
            struct call_edge *edge = &graph.edges.items[id];
            if (edge->last_site == i)
                continue;
            edge->last_site = i;
            edge->caller = blame_join(blame, edge->caller, caller.call_site);
            edge->callee = blame_join(blame, edge->callee, callee.call_site);
            edge->value += weights->values[i];
            edge->allocations += site->measures[MEASURE_ALLOCATIONS];
        }
    }
    id_map_free(&ids);
    if (graph.edges.count)
        qsort(graph.edges.items, graph.edges.count, sizeof *graph.edges.items, compare_edges);
    return graph;
}

void call_graph_free(struct call_graph *graph)
{
    array_free(&graph->edges);
}
