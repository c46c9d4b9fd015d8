/* Looks for a few functions in a file, with no table built: sorting a large program's symbols takes
 * longer than all the rest of an attach. */
#pragma once

#include <stdint.h>

#include "analyzer/symbols/elf_file.h"

typedef bool name_test(const char *name, const void *context);

/* The address of the first symbol that the table defines and the test accepts, or 0. The file may
 * be NULL. */
uint64_t lookup_first(const struct elf_file *file, const char *table, name_test *accepts,
                      const void *context);

/* True if the symbol table has a definition of the name at this address that is not `static`. */
bool lookup_is_global(const struct elf_file *file, const char *name, uint64_t address);

bool lookup_is_imported(const struct elf_file *file, const char *name);

uint64_t lookup_export(const struct elf_file *file, const char *name);
