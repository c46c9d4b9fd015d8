/* The quick path of `free` when every block is selected; see quick.c. It walks no stack, so it has
 * no frame. The build turns this file's last calls into jumps, so the general path can take one. */
#include "preload/calls/quick.h"

NOT_INLINED bool quick_try_release_again(struct thread_state *self, uintptr_t address,
                                         uint32_t *slot)
{
    struct wide_entry *wide = *slot == SLOT_ELSEWHERE ? blocks_find_wide(address) : NULL;
    struct block block =
        wide ? (struct block){wide->row, .size = wide->size} : block_in_slot(*slot);
    if (!block.row || block.row >= ROW_FLAGS)
        return false;
    if (self->credit < LARGE_BLOCK_BYTES)
        timeline_extend_credit(self);
    int64_t size = (int64_t)block.size, footprint = block_footprint(self, block.size);
    if (self->credit < footprint)
        return false;
    self->credit -= footprint;
    *slot = 0;
    if (wide)
        wide->row = 0;
    live_fall(&self->live, size);
    ledger_book(self, block.row,
                (struct entry){-size, size - footprint, footprint, .frees = 1,
                               .temporary = address == self->newest_block});
    return true;
}

NOT_INLINED static void release_again(struct thread_state *self, void *pointer, uint32_t *slot)
{
    if (quick_try_release_again(self, (uintptr_t)pointer, slot)) {
        real.free(pointer);
        hook_leave(self);
    } else {
        release_entered(self, pointer, NULL);
    }
}

/* The way to the row is a chain of loads, so it is begun before anything is stored. NULL has no
 * slot. */
HOT void release(void *pointer, hook_frame place, unsigned planes)
{
    struct thread_state *self = this_thread;
    uint32_t *slot = slot_find((uintptr_t)pointer, planes), found = likely(slot) ? *slot : 0;
    if (unlikely(!slot || !hook_enter_quickly(self, place))) {
        if (pointer)
            general_free(pointer);
        return;
    }
    __builtin_prefetch((char *)pointer - 8, 1); /* The allocator's miss overlaps the table's. */
    if (unlikely(!try_release_in_slot(self, (uintptr_t)pointer, found))) {
        release_again(self, pointer, slot);
        return;
    }
    *slot = 0;
    real.free(pointer);
    hook_leave(self);
}

void quick_free(void *pointer)
{
    release(pointer, HOOK_PLACE, 1);
}

void quick_free_with_planes(void *pointer)
{
    release(pointer, HOOK_PLACE, MAX_PLANES);
}
