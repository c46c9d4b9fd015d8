/* Gives each block its fate, and sums them up by site. */
#pragma once

#include "analyzer/leaks/graph.h"
#include "analyzer/symbols/symbolizer.h"

/* Makes the profile's inspection. Every origin of the graph has its site. */
void graph_judge(const struct graph *graph, struct profile *profile, struct symbolizer *symbolizer);
