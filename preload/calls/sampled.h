/* The method of --sample. Every call is counted, but only some blocks get a stack; see sampler.h.
 *
 * The live total follows the allocator's own sizes of all blocks, and not the estimate. The highest
 * of many noisy estimates would overstate the peak, whereas the estimate at the true peak does not.
 */
#pragma once

#include "preload/calls/method.h"

extern INTERNAL size_t (*sampled_usable_size)(void *block);

HOT int64_t glibc_chunk_size(const void *block)
{
    return (int64_t)(((const size_t *)block)[-1] & ~(size_t)7);
}

HOT void sampled_count(struct thread_state *self, void *block, uint64_t size)
{
    self->totals->calls++;
    self->totals->called_bytes += size;
    self->newest_block = (uintptr_t)block;
}

void sampled_start(void);

/* These end a quick call that the allocator refused. */
void *sampled_refused(struct thread_state *self, uint64_t size);
void *sampled_new_refused(struct thread_state *self, uint64_t size);
