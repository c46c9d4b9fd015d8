/* Performs the calls about pools one at a time, without blocking signals, which would cost more
 * than the calls do. So a handler may park the thread whose turn it is, or jump out of its call.
 * Others then leave their calls in a queue and go on. Those count as skipped until they have been
 * performed. */
#pragma once

#include "preload/count/thread_state.h"

struct pool_call {
    enum { POOL_ALLOCATE, POOL_FREE, POOL_FREE_IF_KNOWN, POOL_CLEAR, POOL_LOSE_BLOCK } kind;
    uint32_t row; /* The calling thread's own. */
    uintptr_t pool, address;
    uint64_t size;
};

struct serial_work {
    void (*perform)(struct thread_state *self, const struct pool_call *call);
    void (*repair)(void); /* A call was left half done. */
};

void serial_submit(struct thread_state *self, const struct pool_call *call,
                   const struct serial_work *work);

void serial_after_fork(void);
