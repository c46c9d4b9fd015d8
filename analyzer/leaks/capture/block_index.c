#include "analyzer/leaks/capture/block_index.h"

enum { WIDEST_GAP_BYTES = 16 << 10 };

struct block_index *block_index_new(const struct graph *graph, const uintptr_t *addresses)
{
    struct block_index *index = xcalloc(1, sizeof *index);
    *index = (struct block_index){.graph = graph, .addresses = addresses};
    array_reserve_large(&index->granules, graph->sizes.count / 2);
    for (uint32_t block = 0; block < graph->sizes.count; block++) {
        uintptr_t address = addresses[block], size = graph_size(graph, block);
        if (block == 0 || address - addresses[block - 1] > WIDEST_GAP_BYTES) {
            array_push(&index->zones,
                       (struct zone){.start = address, .first_granule = index->granules.count});
            array_push(&index->granules, block);
        }
        struct zone *zone = &index->zones.items[index->zones.count - 1];
        zone->end = address + size + 1;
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
