/* The pieces that programs carve from their pools. A piece inside a recorded block, or inside
 * another pool's piece, takes its bytes from that; any other adds to the heap. All these calls are
 * for a thread state whose hook is under way. */
#pragma once

#include "preload/count/thread_state.h"

/* `row` is the thread state's own, for the piece's stack; or 0 if that is ignored. */
void pools_allocate(struct thread_state *self, uintptr_t pool, uintptr_t address, uint64_t size,
                    uint32_t row);

/* With `must_exist`, it counts as a misuse if the pool has no such piece. */
void pools_free(struct thread_state *self, uintptr_t pool, uintptr_t address, bool must_exist);

void pools_clear(struct thread_state *self, uintptr_t pool);

/* A watched block is being given back, and any pieces in it end with it. */
void pools_lose_block(struct thread_state *self, uintptr_t address);

/* A child starts with none. What it inherited counts for the blocks that the pieces lay in. */
void pools_after_fork(void);
