/* The types of a graph's blocks. A block's stack may tell its type, or its vtable, or its Python
 * type; and typed pointers lead from those blocks, and from global variables, to more. */
#pragma once

#include "analyzer/leaks/roots.h"

/* Gives the profile's sites their types. Where a site's blocks are not all known to have one, its
 * live blocks of each type get a site and an origin of their own. */
struct block_types *block_types_find(struct graph *graph, struct profile *profile,
                                     struct root_namer *namer, struct symbolizer *symbolizer);

/* Adds the inspection's `path_fields`. `path_nodes` is by block, and NO_ID for a lost one. */
void block_types_name_fields(struct block_types *types, const uint32_t *path_nodes);

void block_types_free(struct block_types *types);

/* typed_sites.c. `types` is by block, as in `site.type`, and 0 where the site's own type stands. */
void divide_sites_by_type(struct graph *graph, struct profile *profile, const uint32_t *types);

/* Adds the inspection's `wastes`. */
void sum_up_wastes(const struct graph *graph, struct profile *profile);
