/* What a call to Python's allocator does. As in quick.c, the commonest are booked in line. */
#include "preload/calls/quick.h"
#include "preload/python/allocator_hooks.h"
#include "preload/python/mixed_stack.h"

NOT_INLINED static void *finish_unremembered(struct thread_state *self, void *block, size_t size,
                                             struct mixed_look look, hook_frame frame)
{
    uint32_t *slot = slot_find((uintptr_t)block, MAX_PLANES);
    struct mixed_entry *stack = mixed_find_after(&self->unwinder, frame, look);
    stack->row = rows_for_node(self, stack->id);
    return quick_finish_in_row(self, block, size, slot, stack->row);
}

HOT void *finish(struct thread_state *self, void *block, uint64_t size, hook_frame frame)
{
    uint32_t *slot = python_hooks.is_quick ? slot_find((uintptr_t)block, MAX_PLANES) : NULL;
    if (unlikely(!slot || size >= LARGE_BLOCK_BYTES || self->unwinder.regions.depth > 0))
        return finish_allocation(self, block, size, frame, NO_CALLEE);
    struct mixed_look look = mixed_look(&self->unwinder, frame);
    const struct mixed_entry *stack = mixed_recall(self->unwinder.mixer, look);
    if (unlikely(!stack || !stack->row))
        return finish_unremembered(self, block, size, look, frame);
    struct rec_row *row = row_at(stack->row);
    if (unlikely(row->allocations >= WORN_COUNT || !row_is_own(self, row)))
        return finish_unremembered(self, block, size, look, frame);
    if (unlikely(stack->row >= SLOT_ROWS || !try_allocation(self, (uintptr_t)block, slot, size, row,
                                                            slot_for(stack->row, size))))
        return quick_finish_in_row(self, block, size, slot, stack->row);
    return rise_and_leave(self, block, (int64_t)size);
}

void *python_malloc(void *context, size_t size, const struct python_allocator *wrapped)
{
    struct thread_state *self =
        likely(python_hooks.is_on) ? hook_enter(HOOK_FRAME, TO_ALLOCATE) : NULL;
    if (unlikely(!self))
        return wrapped->malloc(context, size);
    python_is_allocating = true;
    void *block = finish(self, wrapped->malloc(context, size), size, HOOK_FRAME);
    python_is_allocating = false;
    return block;
}

void *python_calloc(void *context, size_t count, size_t size,
                    const struct python_allocator *wrapped)
{
    struct thread_state *self =
        likely(python_hooks.is_on) ? hook_enter(HOOK_FRAME, TO_ALLOCATE) : NULL;
    if (unlikely(!self))
        return wrapped->calloc(context, count, size);
    python_is_allocating = true;
    void *block = finish(self, wrapped->calloc(context, count, size),
                         saturating_product(count, size), HOOK_FRAME);
    python_is_allocating = false;
    return block;
}

/* Nothing is amiss with such a block, so its release is not to be counted as an unknown one's. */
static bool predates_hooks(const struct old_block *old)
{
    return python_hooks.is_late && !old->block.row && !old->block.has_ignored_bytes;
}

/* Under --sample. The block may come from malloc, so the hook stays under way meanwhile. */
HOT void *resize_unsampled(struct thread_state *self, void *context, void *old, size_t size,
                           const struct python_allocator *wrapped)
{
    python_is_allocating = true;
    void *block = wrapped->realloc(context, old, size);
    python_is_allocating = false;
    if (unlikely(!block))
        return refused_without_frame(self, sampler_take_back(self, size));
    self->newest_block = (uintptr_t)block;
    hook_leave(self);
    return block;
}

/* `found` is the slot that the old block had. */
HOT void finish_small_resize(struct thread_state *self, void *old, uint32_t found, void *block,
                             size_t size, hook_frame frame)
{
    uint32_t *slot = slot_find((uintptr_t)block, MAX_PLANES);
    struct mixed_look look = mixed_look(&self->unwinder, frame);
    struct mixed_entry *stack = mixed_recall(self->unwinder.mixer, look);
    if (slot && (!stack || !stack->row)) {
        stack = mixed_find_after(&self->unwinder, frame, look);
        stack->row = rows_for_node(self, stack->id);
    }
    if (likely(slot && stack->row < SLOT_ROWS && row_at(stack->row)->allocations < WORN_COUNT &&
               try_resize(self, (uintptr_t)old, found, (uintptr_t)block, slot, size,
                          row_at(stack->row), slot_for(stack->row, size))))
        hook_leave(self);
    else
        finish_resize(&(struct release){self, {old, .block = block_in_slot(found)}}, block, size,
                      frame, NO_CALLEE);
}

void *python_realloc(void *context, void *old, size_t size, const struct python_allocator *wrapped)
{
    struct thread_state *self = this_thread;
    if (unlikely(!python_hooks.is_on))
        return wrapped->realloc(context, old, size);
    if (python_hooks.is_sampled && (!old || !blocks_may_hold((uintptr_t)old)) &&
        enter_unless_sampled(self, size, HOOK_FRAME))
        return resize_unsampled(self, context, old, size, wrapped);
    if (old && python_hooks.is_quick && size - 1 < LARGE_BLOCK_BYTES - 1 &&
        hook_enter_quickly(self, HOOK_FRAME)) {
        uint32_t *slot = slot_find((uintptr_t)old, MAX_PLANES), found = slot ? *slot : 0;
        if (likely(found >= LARGE_BLOCK_BYTES)) {
            *slot = 0;
            python_is_allocating = true;
            void *block = wrapped->realloc(context, old, size);
            finish_small_resize(self, old, found, block, size, HOOK_FRAME);
            python_is_allocating = false;
            return block;
        }
        hook_leave(self);
    }
    struct release release = {0};
    if (old)
        release = begin_release(old, HOOK_FRAME);
    else
        release.self = hook_enter(HOOK_FRAME, TO_ALLOCATE);
    if (unlikely(!release.self))
        return wrapped->realloc(context, old, size);
    python_is_allocating = true;
    void *block = wrapped->realloc(context, old, size);
    if (old && !predates_hooks(&release.old))
        finish_resize(&release, block, block || size ? size : 1, HOOK_FRAME, NO_CALLEE);
    else if (unlikely(owner_is_paused()))
        hook_leave(release.self);
    else
        finish(release.self, block, size, HOOK_FRAME);
    python_is_allocating = false;
    return block;
}

NOT_INLINED static void release_slowly(void *context, void *block,
                                       const struct python_allocator *wrapped, hook_frame frame)
{
    struct release release = begin_release(block, frame);
    if (!release.self) {
        wrapped->free(context, block);
        return;
    }
    python_is_allocating = true;
    wrapped->free(context, block);
    python_is_allocating = false;
    if (predates_hooks(&release.old))
        hook_leave(release.self);
    else
        finish_release(&release, frame);
}

void python_free(void *context, void *block, const struct python_allocator *wrapped)
{
    struct thread_state *self = this_thread;
    if (unlikely(!block || !python_hooks.is_on)) {
        wrapped->free(context, block);
        return;
    }
    if (unlikely(!python_hooks.is_quick || !hook_enter_quickly(self, HOOK_FRAME))) {
        release_slowly(context, block, wrapped, HOOK_FRAME);
        return;
    }
    uint32_t *slot = slot_find((uintptr_t)block, MAX_PLANES), found = likely(slot) ? *slot : 0;
    if (unlikely(!slot || (!try_release_in_slot(self, (uintptr_t)block, found) &&
                           !quick_try_release_again(self, (uintptr_t)block, slot)))) {
        hook_leave(self);
        release_slowly(context, block, wrapped, HOOK_FRAME);
        return;
    }
    *slot = 0;
    python_is_allocating = true;
    wrapped->free(context, block);
    python_is_allocating = false;
    hook_leave(self);
}
