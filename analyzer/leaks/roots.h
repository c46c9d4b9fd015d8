/* Which root a pointer outside the heap belongs to. A module's are its variables. */
#pragma once

#include "analyzer/leaks/graph.h"
#include "analyzer/symbols/symbolizer.h"

/* Adds to the profile's inspection each root that is found. */
struct root_namer *root_namer_new(const struct graph *graph, struct profile *profile,
                                  struct symbolizer *symbolizer);

uint32_t root_namer_find(struct root_namer *namer, uint32_t root_set, uint64_t address);

/* NULL unless the root set is a module's. They belong to the namer. */
struct variables *root_namer_variables(struct root_namer *namer, uint32_t root_set);

/* The root of the pieces that lie in no block. */
uint32_t root_namer_find_pools(struct root_namer *namer);

/* Gives a variable its file and line. That takes long, so it is for the roots that matter. */
void root_namer_place(struct root_namer *namer, uint32_t root);

void root_namer_free(struct root_namer *namer);
