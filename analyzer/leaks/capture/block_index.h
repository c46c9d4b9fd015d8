/* Which block an address lies in. Blocks that lie close together form a zone, which has the first
 * block for each granule; so its size follows the number of blocks, and not their bytes. */
#pragma once

#include "analyzer/leaks/graph.h"

enum { INDEX_GRANULE_BITS = 9 };

struct zone {
    uintptr_t start, end; /* From its first block's start to its last one's end. */
    size_t first_granule, last_granule;
};

struct block_index {
    const struct graph *graph;
    const uintptr_t *addresses;
    uintptr_t lowest, span;
    ARRAY(struct zone) zones;
    ARRAY(uint32_t) granules; /* The last block that starts no later than the granule does. */
    size_t recent_zone;
};

struct block_index *block_index_new(const struct graph *graph, const uintptr_t *addresses);
void block_index_free(struct block_index *index);

/* A look-up has two steps, so that the memory for the second can be fetched meanwhile. The first
 * gives NULL for most words that are no pointers. */
const uint32_t *block_index_granule(struct block_index *index, uintptr_t address);
bool block_index_find(const struct block_index *index, const uint32_t *granule, uintptr_t address,
                      struct pointer *pointer);
