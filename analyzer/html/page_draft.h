/* A draft of a tree, from which its heaviest branches are chosen. A whole tree can have a hundred
 * million nodes, so a large profile's draft is made from a sample of its sites. */
#pragma once

#include "analyzer/html/page_data.h"

struct tree_kind {
    bool top_down;
    uint32_t *place_keys[SIDES]; /* Places with one key share a node. */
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
    uint32_t side, place; /* Where it was first met. */
    double weight;
};

/* Node 0 is the root, and a parent comes before its children. */
struct draft {
    ARRAY(struct draft_node) nodes;
};

struct sample page_sample_sites(const struct page *page);
struct draft page_draft_tree(const struct page *page, const struct tree_kind *kind,
                             const struct sample *sample);
