/* A draft of a tree, from which its heaviest branches are chosen. A whole tree can have a hundred
 * million nodes, so a large profile's draft is made from a sample of its sites. */
#pragma once

#include "analyzer/html/page_data.h"

struct tree_kind {
    bool top_down;
    uint32_t *call_site_keys[SIDES]; /* Call sites with one key share a node. */
};

struct sampled_site {
    uint32_t side, stack;
    double weight;
};

struct sample {
    ARRAY(struct sampled_site) sites;
};

struct draft_node {
    uint32_t parent;
    uint32_t side, call_site; /* Where it was first met. */
    double weight;
};

/* Node 0 is the root, and a parent comes before its children. */
struct draft {
    ARRAY(struct draft_node) nodes;
};

/* The page's three trees. Each has one shape for all metrics and snapshots: that of the branches
 * that matter most to any of them. */

/* Chooses the shapes, and adds them to the data. */
struct page_trees *page_trees_start(struct page *page, struct json_object *data);

void page_trees_add(struct page_trees *trees, size_t side, uint32_t site, int64_t value);
void page_trees_close_series(struct page_trees *trees);

/* Adds the figures to the shapes, and frees the rest. */
void page_trees_finish(struct page_trees *trees);
