/* The quick path inside a region when every block is selected. It books a block as calls/quick.c
 * does, and counts the call. */
#include "preload/calls/quick.h"
#include "preload/regions/counting.h"

HOT bool enter(struct thread_state *self, hook_frame frame)
{
    if (unlikely(!hook_enter_if_ready(self, frame)))
        return false;
    unwinder_show_regions(&self->unwinder);
    return true;
}

HOT void *finish(struct thread_state *self, void *block, uint64_t size, hook_frame frame,
                 enum callee callee, unsigned planes)
{
    uint32_t *slot = slot_find((uintptr_t)block, planes);
    if (unlikely(!slot || size >= LARGE_BLOCK_BYTES))
        return finish_allocation(self, block, size, frame, callee);
    count_call(self, REC_CALL_ALLOCATES, exact_step((int64_t)size));
    const struct memo_answer *answer = memo_recall(&self->unwinder.memo, frame, callee);
    if (unlikely(!answer))
        return quick_finish_in_row(self, block, size, slot,
                                   rows_for_unremembered_stack(self, frame, callee));
    if (unlikely(!try_allocation(self, (uintptr_t)block, slot, size, answer->pointer,
                                 answer->number | (uint32_t)size)))
        return quick_finish_in_row(self, block, size, slot, row_in_answer(answer));
    return rise_and_leave(self, block, (int64_t)size);
}

HOT void *allocate(size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    if (likely(enter(self, frame)))
        return finish(self, real.malloc(size), size, frame, CALLEE_malloc, planes);
    self = hook_enter(frame, TO_ALLOCATE);
    return finish_allocation(self, real.malloc(size), size, frame, CALLEE_malloc);
}

HOT void *allocate_zeroed(size_t count, size_t size, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    uint64_t whole = saturating_product(count, size);
    if (likely(enter(self, frame)))
        return finish(self, real.calloc(count, size), whole, frame, CALLEE_calloc, planes);
    self = hook_enter(frame, TO_ALLOCATE);
    return finish_allocation(self, real.calloc(count, size), whole, frame, CALLEE_calloc);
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

HOT void *resize(void *old, size_t size, hook_frame frame, unsigned planes)
{
    (void)planes;
    return resize_block(old, size, frame, CALLEE_realloc);
}

HOT void release(void *pointer, hook_frame frame, unsigned planes)
{
    struct thread_state *self = this_thread;
    uint32_t *slot = slot_find((uintptr_t)pointer, planes), found = likely(slot) ? *slot : 0;
    if (unlikely(!slot || !enter(self, frame))) {
        release_block(pointer, frame);
    } else if (unlikely(!try_release_in_slot(self, (uintptr_t)pointer, found))) {
        release_entered(self, pointer, frame);
    } else {
        *slot = 0;
        real.free(pointer);
        regions_note_free(self, found % LARGE_BLOCK_BYTES, frame);
        hook_leave(self);
    }
}

static void region_free(void *pointer)
{
    release(pointer, HOOK_FRAME, 1);
}

static void region_free_with_planes(void *pointer)
{
    release(pointer, HOOK_FRAME, MAX_PLANES);
}

DEFINE_ENTRIES(region_entries, 1, HOOK_FRAME, region_free)
DEFINE_ENTRIES(region_entries_with_planes, MAX_PLANES, HOOK_FRAME, region_free_with_planes)
