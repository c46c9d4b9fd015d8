/* The modules that stacks have passed through. Each is found when its first address appears, since
 * a wrapper around dlopen would change the caller whose RUNPATH the loader uses. Under the lock. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Notes where the program's own file is, while that can still be asked. */
void modules_start(void);

/* Returns the id of the module's record, or 0 when room has run out. `is_back` tells of a module
 * that was unloaded, and is now at the same address again. */
uint32_t modules_find(const struct dl_find_object *object, bool *is_back);

/* Returns the id of the module that had this link map, or 0. */
uint32_t modules_unload(uintptr_t link_map);

/* The module's file; the program's has no name in its link map. */
const char *module_path(const struct link_map *map);
