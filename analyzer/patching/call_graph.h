/* Where a file's functions lead by their direct calls and jumps. */
#pragma once

#include "analyzer/patching/code.h"

typedef bool branch_test(const struct module_files *files, const struct instruction *branch,
                         const void *context);

/* True if the code at `start`, or what it leads to within `depth` steps, leaves by such a branch.
 */
bool call_graph_leads_to(const struct module_files *files, uint64_t start, int depth,
                         branch_test *is_goal, const void *context);

/* Adds each function that calls mmap, and that the one at `start` leads to. */
void call_graph_find_mappers(const struct module_files *files, uint64_t start,
                             struct address_ranges *mappers);
