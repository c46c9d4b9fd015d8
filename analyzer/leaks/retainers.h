/* Builds the tree of path nodes from roots (see struct path_node). Blocks of one group on one path
 * are one path node.
 */
#pragma once

#include "analyzer/base/id_map.h"
#include "analyzer/blame/blame.h"
#include "analyzer/model/inspection.h"

enum { MAX_PATH_LENGTH = 24 }; /* From a root. Beyond it, each new node replaces the last. */

/* A zeroed one is empty. */
struct path_tree {
    ARRAY(struct path_node) path_nodes;
    ARRAY(uint32_t) groups; /* By path node. */
    struct id_map known;
};

uint32_t path_node_of_root(struct path_tree *tree, uint32_t root);

/* The path node of a block of this group and site that one in `from` points to. */
uint32_t path_node_child(struct path_tree *tree, uint32_t from, uint32_t group, uint32_t site,
                         bool skips);

void path_tree_free(struct path_tree *tree);

/* What keeps reachable memory alive: the paths from roots, by the functions that a view blames. */

/* The blocks at the end of one path. */
struct retainer {
    uint32_t path_node;
    struct amount amount;
    /* The inspection's own path nodes tell types apart too. This one has most of the bytes. */
    uint32_t largest_part;
    int64_t largest_part_bytes;
};

struct root_share {
    uint32_t root;
    int64_t bytes; /* Of the paths that start there. */
    int64_t sole_bytes;
};

struct retainers {
    const struct blame *blame;
    struct path_tree tree;          /* A group is a function. */
    ARRAY(struct retainer) list;    /* Largest first. */
    ARRAY(struct root_share) roots; /* Most sole bytes first. */
    int64_t total;
};

/* Empty for a profile with no inspection. */
struct retainers retainers_build(const struct blame *blame);
void retainers_free(struct retainers *retainers);

/* The largest that ends at the function, or NULL. */
const struct retainer *retainers_largest_of(const struct retainers *retainers, uint32_t function);
