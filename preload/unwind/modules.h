/* The modules that stacks have passed through. Each is found when its first address appears, since
 * a wrapper around dlopen would change the caller whose RUNPATH the loader uses. Under the lock. */
#pragma once

#include "preload/loader/modules.h"

struct loaded_module {
    struct loaded_module *next;
    uintptr_t link_map;
    struct address_range range;
    uint32_t id, newest_frame; /* Of records. */
};

/* See unwind_start. */
void modules_start(bool (*watch)(uintptr_t link_map));

/* NULL when room has run out. `is_back` tells of a module that was unloaded, and is now at the same
 * address again. */
struct loaded_module *modules_find(const struct dl_find_object *object, bool *is_back);

/* Returns the module that had this link map, or NULL. */
const struct loaded_module *modules_unload(uintptr_t link_map);
