/* Who calls whom, after folding. A stack counts once on each edge, and a function's calls to
 * itself are no edge. */
#pragma once

#include "analyzer/analysis/weights.h"

struct call_edge {
    uint32_t caller, callee; /* Places. */
    uint32_t last_site;
    int64_t value;
    int64_t allocations; /* Of the sites that have a value. */
};

struct call_graph {
    ARRAY(struct call_edge) edges; /* Largest first. */
};

/* There is an edge for each pair of functions; or, `by_line`, for each place that calls one. */
struct call_graph call_graph_build(const struct blame *blame, const struct weights *weights,
                                   bool by_line);
void call_graph_free(struct call_graph *graph);
