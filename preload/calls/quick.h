/* The steps that the quick paths share: the exact one, that of --sample, and Python's. */
#pragma once

#include "preload/calls/general.h"
#include "preload/calls/pipeline.h"
#include "preload/count/ledger.h"
#include "preload/count/sampler.h"
#include "preload/process/timeline.h"

HOT bool try_allocation(struct thread_state *self, uintptr_t address, uint32_t *slot, size_t size,
                        struct rec_row *row, uint32_t slot_value)
{
    if (unlikely(*slot) || unlikely(!ledger_ready_quickly(self, row)))
        return false;
    int64_t footprint = block_footprint(self, size);
    if (unlikely((self->credit -= footprint) < 0))
        return false;
    *slot = slot_value;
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

HOT bool try_release_in_slot(struct thread_state *self, uintptr_t address, uint32_t found)
{
    uint32_t id = found >> SLOT_SIZE_BITS;
    return likely(row_was_made_by(self, id)) &&
           try_release(self, address, row_at(id), found % LARGE_BLOCK_BYTES);
}

/* `old` is the slot that the block had. The two blocks are never live at once. */
HOT bool try_resize(struct thread_state *self, uintptr_t old_address, uint32_t old,
                    uintptr_t address, uint32_t *slot, size_t size, struct rec_row *row,
                    uint32_t slot_value)
{
    if (unlikely(*slot))
        return false;
    struct rec_row *old_row = row_at(old >> SLOT_SIZE_BITS);
    int64_t old_size = old % LARGE_BLOCK_BYTES, room = self->live.room + old_size;
    int64_t old_footprint = block_footprint(self, (uint64_t)old_size);
    int64_t footprint = block_footprint(self, size),
            time = __builtin_llabs(footprint - old_footprint);
    live_note_peak(&self->live);
    if (unlikely(room - (int64_t)size > self->live.span || !ledger_ready_quickly(self, old_row) ||
                 !ledger_ready_quickly(self, row) || (self->credit -= time) < 0))
        return false;
    *slot = slot_value;
    ledger_write(self->totals, old_row,
                 (struct entry){-old_size, old_size - old_footprint, .frees = 1,
                                .temporary = old_address == self->newest_block},
                 false);
    ledger_write(self->totals, row,
                 (struct entry){(int64_t)size, footprint - (int64_t)size, time, .allocations = 1,
                                .size = size},
                 false);
    self->newest_block = address;
    live_rise(&self->live, (int64_t)size - old_size);
    return true;
}

/* These are out of line. They also serve a row that is too far for a slot or has slept through an
 * epoch, and a thread whose credit can be extended. The first always ends the hook. The second
 * takes another thread's block too, and clears the slot if it succeeds. */
void *quick_finish_in_row(struct thread_state *self, void *block, size_t size, uint32_t *slot,
                          uint32_t id);
bool quick_try_release_again(struct thread_state *self, uintptr_t address, uint32_t *slot);

void quick_free(void *pointer);
void quick_free_with_planes(void *pointer);

/* Enters the hook and counts the call, unless the sampler may pick a block of this size. */
HOT bool enter_unless_sampled(struct thread_state *self, uint64_t size, hook_frame place)
{
    if (unlikely(!hook_enter_quickly(self, place)))
        return false;
    if (unlikely(size > self->sampler.countdown)) {
        hook_leave(self);
        return false;
    }
    keep_order(); /* The subtraction is then one instruction. */
    sampler_pass_over(self, size);
    return true;
}
