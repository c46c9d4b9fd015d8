/* The hooks of patched functions. */
#pragma once

/* For a patched function that is no allocator's: the pointer that it jumps through; else NULL. */
typedef void *const *route_finder(const char *name);

/* Points every laid patch at its hook. */
void detours_route(route_finder *find_other);
