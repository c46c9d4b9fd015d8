/* The quick path when every block is selected: a small block, from a remembered stack, freed by its
 * own thread. It takes no lock, makes no system call, and writes no line that another thread uses.
 * Nothing is booked until every test has passed, so the general path can take over at any of them.
 * Only the credit is spent early, and an overdrawn credit is what sends that path to the clock. */
#include "preload/calls/quick.h"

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

NOT_INLINED static void *finish_unremembered(struct thread_state *self, void *block, size_t size,
                                             uint32_t *slot, hook_frame frame, enum callee callee)
{
    __builtin_prefetch(slot, 1);
    return quick_finish_in_row(self, block, size, slot,
                               rows_for_unremembered_stack(self, frame, callee));
}

NOT_INLINED static void *finish_again(struct thread_state *self, void *block, size_t size,
                                      uint32_t *slot, const struct memo_answer *answer)
{
    return quick_finish_in_row(self, block, size, slot, row_in_answer(answer));
}

/* A NULL block has no slot. */
HOT void *finish(struct thread_state *self, void *block, uint64_t size, hook_frame frame,
                 enum callee callee, unsigned planes)
{
    uint32_t *slot = slot_find((uintptr_t)block, planes);
    if (unlikely(!slot || size >= LARGE_BLOCK_BYTES))
        return finish_allocation(self, block, size, frame, callee);
    const struct memo_answer *answer = memo_recall(&self->unwinder.memo, frame, callee);
    if (unlikely(!answer))
        return finish_unremembered(self, block, size, slot, frame, callee);
    if (unlikely(!try_allocation(self, (uintptr_t)block, slot, size, answer->pointer,
                                 answer->number | (uint32_t)size)))
        return finish_again(self, block, size, slot, answer);
    return rise_and_leave(self, block, (int64_t)size);
}

COLD static void *allocate_unready(size_t size, hook_frame frame)
{
    struct thread_state *self = hook_enter_slowly(frame, TO_ALLOCATE);
    return finish_allocation(self, real.malloc(size), size, frame, CALLEE_malloc);
}

HOT void *allocate(size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(!hook_enter_quickly(self, frame)))
        return allocate_unready(size, frame);
    void *block = real.malloc(size);
    /* HOOK_PLACE is `frame` again, and spares keeping that in a register across the call. */
    return finish(self, block, size, HOOK_PLACE, CALLEE_malloc, planes);
}

COLD static void *allocate_zeroed_unready(size_t count, size_t size, hook_frame frame)
{
    struct thread_state *self = hook_enter_slowly(frame, TO_ALLOCATE);
    return finish_allocation(self, real.calloc(count, size), saturating_product(count, size), frame,
                             CALLEE_calloc);
}

HOT void *allocate_zeroed(size_t count, size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(!hook_enter_quickly(self, frame)))
        return allocate_zeroed_unready(count, size, frame);
    void *block = real.calloc(count, size);
    return finish(self, block, saturating_product(count, size), frame, CALLEE_calloc, planes);
}

HOT void *allocate_new(size_t size, hook_frame frame, enum callee callee, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(!hook_enter_quickly(self, frame)))
        return new_block(size, frame, callee);
    void *block = real.malloc(size ? size : 1);
    if (likely(block))
        return finish(self, block, size, frame, callee, planes);
    hook_leave(self);
    return new_after_failure(size, frame, callee);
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
