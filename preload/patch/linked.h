/* An allocator inside the executable. Its callers are bound to it already, so it is patched. */
#pragma once

#include <stdbool.h>

/* True if the program exports a malloc or an operator new. It may be asked before the start. */
bool linked_allocator_is_exported(void);

/* Before the recording is opened: looks for one, has the command plan its patches, and lays them.
 */
void linked_allocator_prepare(void);

/* Once the hooks are ready: writes the jumps, or tells the header why not. */
void linked_allocator_patch(void);
