/* Reads the dynamic symbols of a loaded module. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* An entry of the dynamic section, as a number or as the table that it points to; 0 if absent. */
uintptr_t dynamic_value(const Elf64_Dyn *dynamic, int64_t tag);
void *dynamic_table(const Elf64_Dyn *dynamic, int64_t tag, uintptr_t bias);

/* The module's definition of the name, in its default version; or NULL. */
Elf64_Sym *symbols_find(const struct link_map *module, const char *name);

/* The first module, from this one on in the loader's order, that defines the name; or NULL. */
const struct link_map *symbols_first_definer(const struct link_map *module, const char *name);

bool symbols_is_imported(const struct link_map *module, const char *name);

/* The version of the name that the module defines by default, or that it imports; or NULL. */
const char *symbols_version_defined(const struct link_map *module, const char *name);
const char *symbols_version_imported(const struct link_map *module, const char *name);

/* NULL unless the module defines it. */
void *symbols_address(const struct link_map *module, const char *name);
