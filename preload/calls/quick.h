/* The steps that the quick paths share: quick.c's, sampled_quick.c's and Python's. */
#pragma once

#include "preload/calls/general.h"
#include "preload/calls/pipeline.h"
#include "preload/count/ledger.h"
#include "preload/count/sampler.h"

HOT bool try_allocation(struct thread_state *self, uintptr_t address, uint32_t *slot, size_t size,
                        struct rec_row *row, uint32_t shifted_id)
{
    if (unlikely(*slot || !ledger_ready_quickly(self, row)))
        return false;
    int64_t footprint = block_footprint(self, size);
    if (unlikely((self->credit -= footprint) < 0))
        return false;
    *slot = shifted_id | (uint32_t)size;
    self->newest_block = address;
    ledger_write(self->totals, row,
                 (struct entry){(int64_t)size, footprint - (int64_t)size, footprint,
                                .allocations = 1, .size = size},
                 false);
    return true;
}

NOT_INLINED __attribute__((unused)) static void *publish_and_leave(struct thread_state *self,
                                                                   void *block)
{
    live_publish(&self->live);
    hook_leave(self);
    return block;
}

/* Every call out of line gives the block back, so that no register need be saved for it. */
HOT void *rise_and_leave(struct thread_state *self, void *block, int64_t bytes)
{
    if (unlikely((self->live.room -= bytes) < 0))
        return publish_and_leave(self, block);
    hook_leave(self);
    return block;
}

HOT bool try_release(struct thread_state *self, uintptr_t address, struct rec_row *row,
                     int64_t size)
{
    live_note_peak(&self->live);
    int64_t room = self->live.room + size, footprint = block_footprint(self, (uint64_t)size);
    if (unlikely(room > self->live.span || !ledger_ready_quickly(self, row) ||
                 (self->credit -= footprint) < 0))
        return false;
    self->live.room = room;
    ledger_write(self->totals, row,
                 (struct entry){-size, size - footprint, footprint, .frees = 1,
                                .temporary = address == self->newest_block},
                 false);
    return true;
}

/* Enters the hook, unless the sampler may pick a block of this size. */
HOT bool enter_unless_sampled(struct thread_state *self, uint64_t size, hook_frame frame)
{
    return likely(size <= self->sampler.countdown) && likely(hook_enter_quickly(self, frame));
}
