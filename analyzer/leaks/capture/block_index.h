/* Which block an address lies in. Blocks that lie close together form a zone, which has the first
 * block for each granule; so its size follows the number of blocks, and not their bytes. */
#pragma once

#include "analyzer/leaks/graph.h"

enum { INDEX_GRANULE_BITS = 9 };

struct zone {
    uintptr_t start, end; /* From its first block's start to just past its last one's end. */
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
static inline const uint32_t *block_index_granule(struct block_index *index, uintptr_t address)
{
    if (address - index->lowest >= index->span)
        return NULL;
    const struct zone *zone = &index->zones.items[index->recent_zone];
    if (address < zone->start || address >= zone->end) {
        zone = index->zones.items;
        for (size_t count = index->zones.count; count > 1; count -= count / 2)
            zone += zone[count / 2].start <= address ? count / 2 : 0;
        if (address >= zone->end)
            return NULL;
        index->recent_zone = (size_t)(zone - index->zones.items);
    }
    size_t granule = zone->first_granule + ((address - zone->start) >> INDEX_GRANULE_BITS);
    return &index->granules.items[granule < zone->last_granule ? granule : zone->last_granule];
}

/* Gives the last block that starts no later than the address. True if that holds it. */
static inline bool block_index_find(const struct block_index *index, const uint32_t *granule,
                                    uintptr_t address, struct pointer *pointer)
{
    uint32_t block = *granule;
    while (block + 1 < index->graph->sizes.count && index->addresses[block + 1] <= address)
        block++;
    *pointer = (struct pointer){block, address - index->addresses[block]};
    return pointer->offset == 0 || pointer->offset < graph_size(index->graph, block);
}
