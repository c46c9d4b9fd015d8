/* Until it execs or exits, a vfork child runs in its parent's memory, as the
 * thread that made it. Its blocks are in the parent's heap. All else about it is not the parent's.
 */
#pragma once

#include "preload/os/basics.h"

/* The parent calls these around the call that makes one. */
void vfork_child_arrives(void);
void vfork_child_has_left(void);

bool vfork_child_is_running(void);

/* The vfork child enters a sandbox, which does not bind its parent. */
void vfork_child_confine(void);
bool vfork_child_is_confined(void);

/* Room that a small stack could not spare, for a call that may never return; or NULL. If a vfork
 * child leaves without vfork_child_drop_scratch, its parent does that. */
void *vfork_child_map_scratch(size_t size);
void vfork_child_drop_scratch(void *scratch);
