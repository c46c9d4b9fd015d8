/* The library's general lock, for all that is rare; only pools have another. It nests, sleeps, and
 * blocks signals while it is held, so no handler can jump out with it. Never call the allocator or
 * the loader under it. */
#pragma once

#include <stdbool.h>

void lock_take(void);
void lock_release(void);

/* By the calling thread. */
bool lock_is_held(void);
