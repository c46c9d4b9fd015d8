/* Trees of blamed functions: from the root down to the allocations, or from those up. */
#pragma once

#include "analyzer/analysis/weights.h"

struct call_node {
    uint32_t call_site;    /* It has no line if `total` comes from several. NO_ID at the root. */
    uint32_t parent;       /* NO_ID at the root. */
    uint32_t depth;        /* 0 at the root. */
    uint32_t pruned_count; /* Children that were left out for being small. */
    int64_t total;
    int64_t self;   /* Of the stacks that end here. */
    int64_t pruned; /* total = self + pruned + the children's totals. */
};

/* In pre-order, the largest sibling first. Node 0 is the root, which stands for everything. */
struct call_tree {
    ARRAY(struct call_node) nodes;
};

/* Both leave out nodes whose total is 0 or under `least`. With many stacks, a bottom-up tree needs
 * a `least` to be of a sensible size. */
struct call_tree call_tree_top_down(const struct blame *blame, const struct weights *weights,
                                    int64_t least);
struct call_tree call_tree_bottom_up(const struct blame *blame, const struct weights *weights,
                                     int64_t least);

/* Prunes all but the `limit` largest children of every node. */
void call_tree_limit_children(struct call_tree *tree, size_t limit);

void call_tree_free(struct call_tree *tree);

/* Who calls whom, after folding. A stack counts once on each edge, and a function's calls to
 * itself are no edge. */

struct call_edge {
    uint32_t caller, callee; /* Call sites. Each has no line if the value comes from several. */
    uint32_t last_site;
    int64_t value;
    int64_t allocations; /* Of the sites that have a value. */
};

struct call_graph {
    ARRAY(struct call_edge) edges; /* Largest first. */
};

/* There is an edge for each pair of functions; or, `by_line`, for each line that calls one. */
struct call_graph call_graph_build(const struct blame *blame, const struct weights *weights,
                                   bool by_line);
void call_graph_free(struct call_graph *graph);
