/* The quick path inside a region when every block is selected. It is an instance of the plain one
 * that also counts the call. */
#include "preload/calls/quick.h"

#include "preload/calls/quick_allocate.h"
#include "preload/regions/counting.h"

HOT bool enter(struct thread_state *self, hook_frame frame)
{
    if (unlikely(!hook_enter_if_ready(self, frame)))
        return false;
    unwinder_show_regions(&self->unwinder);
    return true;
}

HOT struct thread_state *enter_unready(hook_frame frame)
{
    return hook_enter(frame, TO_ALLOCATE);
}

HOT void note_allocation(struct thread_state *self, uint64_t size)
{
    count_call(self, REC_CALL_ALLOCATES, exact_step((int64_t)size));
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
