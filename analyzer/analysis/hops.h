/* Builds the tree of hops from roots (see struct hop). Blocks of one group on one way are one hop.
 */
#pragma once

#include "analyzer/base/id_map.h"
#include "analyzer/model/inspection.h"

enum { MAX_HOPS = 24 }; /* From a root. Past these, a hop takes the place of the last. */

/* A zeroed one is empty. */
struct hop_tree {
    ARRAY(struct hop) hops;
    ARRAY(uint32_t) groups; /* By hop. */
    struct id_map known;
};

uint32_t hop_of_root(struct hop_tree *tree, uint32_t root);

/* The hop of a block of this group and site that one in `from` points to. */
uint32_t hop_onwards(struct hop_tree *tree, uint32_t from, uint32_t group, uint32_t site,
                     bool skips);

void hop_tree_free(struct hop_tree *tree);
