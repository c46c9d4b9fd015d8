/* The global variables of one program or library. */
#pragma once

#include "analyzer/symbols/dwarf/source_index.h"
#include "analyzer/symbols/symbolizer.h"

struct variables *variables_open(struct symbolizer *symbolizer, const struct module *module);
void variables_close(struct variables *variables);

/* The one that covers the offset, or NO_ID. */
uint32_t variables_find(const struct variables *variables, uint64_t offset);

/* Demangled. The caller frees it. */
char *variables_name(const struct variables *variables, uint32_t id);

uint64_t variables_start(const struct variables *variables, uint32_t id);
struct module_files *variables_files(const struct variables *variables);

/* Its entry, and where it is defined; or zeroed. The first call walks all the debug information. */
Dwarf_Die variables_entry(struct variables *variables, uint32_t id);
struct source_line variables_place(struct variables *variables, uint32_t id);
