#include "analyzer/leaks/capture/block_index.h"

enum { WIDEST_GAP_BYTES = 16 << 10 };

struct block_index *block_index_new(const struct graph *graph, const uintptr_t *addresses)
{
    struct block_index *index = xcalloc(1, sizeof *index);
    *index = (struct block_index){.graph = graph, .addresses = addresses};
    for (uint32_t block = 0; block < graph->sizes.count; block++) {
        uintptr_t address = addresses[block], size = graph_size(graph, block);
        if (block == 0 || address - addresses[block - 1] > WIDEST_GAP_BYTES) {
            array_push(&index->zones,
                       (struct zone){.start = address, .first_granule = index->granules.count});
            array_push(&index->granules, block);
        }
        struct zone *zone = &index->zones.items[index->zones.count - 1];
        zone->end = address + (size ? size : 1);
        zone->last_granule = zone->first_granule + ((address - zone->start) >> INDEX_GRANULE_BITS);
        while (index->granules.count <= zone->last_granule)
            array_push(&index->granules, block - 1);
        index->lowest = addresses[0];
        index->span = zone->end - index->lowest;
    }
    return index;
}

void block_index_free(struct block_index *index)
{
    if (!index)
        return;
    array_free(&index->zones);
    array_free(&index->granules);
    free(index);
}

const uint32_t *block_index_granule(struct block_index *index, uintptr_t address)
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

bool block_index_find(const struct block_index *index, const uint32_t *granule, uintptr_t address,
                      struct pointer *pointer)
{
    uint32_t block = *granule;
    while (block + 1 < index->graph->sizes.count && index->addresses[block + 1] <= address)
        block++;
    *pointer = (struct pointer){block, address - index->addresses[block]};
    return pointer->offset == 0 || pointer->offset < graph_size(index->graph, block);
}
