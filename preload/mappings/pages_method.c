/* The method of --pages-as-heap: a block matters only for the mappings that it causes. */
#include "preload/mappings/pages.h"

#include "preload/calls/method.h"
#include "preload/loader/allocator.h"

static struct block take(struct thread_state *self, void *pointer)
{
    if (!is_bootstrap_block(pointer))
        pages_before_release(self, pointer);
    return blocks_take((uintptr_t)pointer); /* It may be watched. */
}

static void released(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    (void)old;
    pages_after_allocator(self, NULL, frame);
}

static void kept(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    pages_after_allocator(self, old->pointer, frame);
}

static void allocated(struct thread_state *self, void *pointer, uint64_t size,
                      const struct old_block *old, hook_frame frame)
{
    (void)size, (void)old;
    pages_after_allocator(self, pointer, frame);
}

const struct method pages_method = {take, released, kept, allocated};
