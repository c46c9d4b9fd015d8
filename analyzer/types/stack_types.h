/* A block's type from its stack: the standard libraries' functions that lead to the allocator are
 * templates, and their names hold the container and its element. */
#pragma once

#include "analyzer/symbols/dwarf/source_index.h"
#include "analyzer/symbols/symbolizer.h"

/* Gives a type to each of the heap's sites that has none, if its stack tells one. */
void stack_types_assign(struct symbolizer *symbolizer, struct profile *profile);

/* What a block is made of, for following its pointers. */
struct stack_element {
    struct module_files *files;
    Dwarf_Die type; /* The block holds one or many of these. Zeroed if that is not known. */
};

/* By site. The caller frees it. */
struct stack_element *stack_types_elements(struct symbolizer *symbolizer,
                                           const struct profile *profile);
