/* The quick path when every block is selected: a small block, from a remembered stack, freed by its
 * own thread. It takes no lock, makes no system call, and writes no line that another thread uses.
 * Nothing is booked until every test has passed, so the general path can take over at any of them.
 * Only the credit is spent early, and an overdrawn credit is what sends that path to the clock. */
#include "preload/calls/quick.h"

#include "preload/calls/quick_allocate.h"

NOT_INLINED void *quick_finish_in_row(struct thread_state *self, void *block, size_t size,
                                      uint32_t *slot, uint32_t id)
{
    uintptr_t address = (uintptr_t)block;
    if (unlikely(self->credit < 0))
        timeline_extend_credit(self);
    if (self->credit >= 0 && !ledger_ready_quickly(self, row_at(id)))
        ledger_ready(self, id);
    if (likely(id < SLOT_ROWS)) {
        if (try_allocation(self, address, slot, size, row_at(id), slot_for(id, size)))
            return rise_and_leave(self, block, (int64_t)size);
    } else {
        struct wide_entry *wide = blocks_find_wide(address);
        if (wide && try_allocation(self, address, slot, size, row_at(id), SLOT_ELSEWHERE)) {
            *wide = (struct wide_entry){id, (uint32_t)size};
            return rise_and_leave(self, block, (int64_t)size);
        }
    }
    pipeline_book(self, block, size, id);
    hook_leave(self);
    return block;
}

HOT bool enter(struct thread_state *self, hook_frame frame)
{
    return hook_enter_quickly(self, frame);
}

HOT struct thread_state *enter_unready(hook_frame frame)
{
    return hook_enter_slowly(frame, TO_ALLOCATE);
}

HOT void note_allocation(struct thread_state *self, uint64_t size)
{
    (void)self;
    (void)size;
}

HOT void *resize(void *old, size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(size - 1 >= LARGE_BLOCK_BYTES - 1 || !hook_enter_quickly(self, frame)))
        return resize_block(old, size, frame, CALLEE_realloc);
    if (!old)
        return finish(self, real.realloc(NULL, size), size, frame, CALLEE_REALLOC_OF_NULL, planes);
    uint32_t *slot = slot_find((uintptr_t)old, planes), found = likely(slot) ? *slot : 0;
    if (unlikely(found < LARGE_BLOCK_BYTES)) {
        hook_leave(self);
        return resize_block(old, size, frame, CALLEE_realloc);
    }
    *slot = 0;
    void *block = real.realloc(old, size);
    slot = slot_find((uintptr_t)block, planes);
    const struct memo_answer *answer =
        likely(slot) ? memo_recall(&self->unwinder.memo, frame, CALLEE_realloc) : NULL;
    if (unlikely(!answer || !try_resize(self, (uintptr_t)old, found, (uintptr_t)block, slot, size,
                                        answer->pointer, answer->number | (uint32_t)size)))
        return finish_resize(&(struct release){self, {old, .block = block_in_slot(found)}}, block,
                             size, frame, CALLEE_realloc);
    hook_leave(self);
    return block;
}

DEFINE_ENTRIES(quick_entries, 1, HOOK_FRAME, quick_free)
DEFINE_ENTRIES(quick_entries_with_planes, MAX_PLANES, HOOK_FRAME, quick_free_with_planes)
