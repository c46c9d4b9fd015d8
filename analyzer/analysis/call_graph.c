#include "analyzer/analysis/call_graph.h"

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
        for (struct cursor caller = blame_next(blame, callee); caller.place != NO_ID;
             callee = caller, caller = blame_next(blame, caller)) {
            uint32_t from = blame->places[caller.place].function;
            uint32_t to = blame->places[callee.place].function;
            if (from == to)
                continue;
            uint32_t id = id_map_intern(&ids, id_pair(by_line ? caller.place : from, to),
                                        (uint32_t)graph.edges.count);
            if (id >= graph.edges.count)
                array_push(&graph.edges,
                           (struct call_edge){caller.place, callee.place, NO_ID, 0, 0});
            struct call_edge *edge = &graph.edges.items[id];
            if (edge->last_site == i)
                continue;
            edge->last_site = i;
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
