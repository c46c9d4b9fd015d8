/* The allocating half of the quick path when every block is selected. Each file that includes it is
 * one instance of that path, and defines the three steps in which instances differ. */
#pragma once

#include "preload/calls/quick.h"

/* Enters the hook, or returns false if this call must take the general path. */
HOT bool enter(struct thread_state *self, hook_frame frame);

/* Enters the hook for the general path, once `enter` has refused. */
HOT struct thread_state *enter_unready(hook_frame frame);

/* Hears of each block that the quick path is about to book. */
HOT void note_allocation(struct thread_state *self, uint64_t size);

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
    note_allocation(self, size);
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
    struct thread_state *self = enter_unready(frame);
    return finish_allocation(self, real.malloc(size), size, frame, CALLEE_malloc);
}

HOT void *allocate(size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(!enter(self, frame)))
        return allocate_unready(size, frame);
    void *block = real.malloc(size);
    /* HOOK_PLACE is `frame` again, and spares keeping that in a register across the call. */
    return finish(self, block, size, HOOK_PLACE, CALLEE_malloc, planes);
}

COLD static void *allocate_zeroed_unready(size_t count, size_t size, hook_frame frame)
{
    struct thread_state *self = enter_unready(frame);
    return finish_allocation(self, real.calloc(count, size), saturating_product(count, size), frame,
                             CALLEE_calloc);
}

HOT void *allocate_zeroed(size_t count, size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(!enter(self, frame)))
        return allocate_zeroed_unready(count, size, frame);
    void *block = real.calloc(count, size);
    return finish(self, block, saturating_product(count, size), frame, CALLEE_calloc, planes);
}

HOT void *allocate_new(size_t size, hook_frame frame, enum callee callee, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (unlikely(!enter(self, frame)))
        return new_block(size, frame, callee);
    void *block = real.malloc(size ? size : 1);
    if (likely(block))
        return finish(self, block, size, frame, callee, planes);
    hook_leave(self);
    return new_after_failure(size, frame, callee);
}
