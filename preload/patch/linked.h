/* An allocator inside the executable or a library. Its callers are bound to it already, so it is
 * patched. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* True if the program exports a malloc or an operator new. It may be asked before the start. */
bool linked_allocator_is_exported(void);

/* A quick look for jemalloc, tcmalloc or mimalloc in a library that is not the program's malloc. It
 * too may be asked before the start. */
bool library_may_hold_allocator(const struct link_map *library);

/* For a library that is about to run its constructors, and so under the loader's lock. Patches its
 * allocators, or tells the header why not. */
void library_allocator_patch(const struct link_map *library);
