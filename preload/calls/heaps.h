/* Calls that free many blocks at once: mimalloc's mi_heap_destroy, and jemalloc's controls that
 * reset or destroy an arena. The allocator is asked which blocks will go, and each is released. */
#pragma once

void heaps_rebind(void);
