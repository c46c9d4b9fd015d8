/* The three shapes of a hook, around a call to the real allocator. */
#pragma once

#include "preload/hooks/allocator.h"
#include "preload/hooks/guard.h"
#include "preload/record/events.h"

/* `self` is what hook_enter returned before the real call, and `block` is the call's result. */
HOT void *finish_allocation(struct writer *self, void *block, uint64_t size, hook_frame frame)
{
    if (likely(self)) {
        if (likely(block))
            event_allocation(self, block, size, NULL, (struct block){0}, frame);
        hook_leave();
    }
    if (unlikely(!block) && size)
        hook_note_failure(size, frame);
    return block;
}

/* The same out of line, for hooks that are not worth a copy of the hot path. */
void *finish_rare_allocation(struct writer *self, void *block, uint64_t size, hook_frame frame);

struct release {
    struct writer *self;
    struct block block;
};

/* `pointer` is not NULL. */
HOT struct release begin_release(void *pointer, hook_frame frame)
{
    struct release release = {.self = hook_enter(frame, TO_RELEASE)};
    if (unlikely(!release.self))
        return release;
    __builtin_prefetch((char *)pointer - 8, 1); /* The allocator's miss overlaps the table's. */
    release.block = event_detach(pointer);
    if (unlikely(!release.block.row) && recorder.pages_as_heap && !is_bootstrap_block(pointer))
        pages_before_release(release.self, pointer);
    return release;
}

HOT void finish_release(struct release release, void *pointer, hook_frame frame)
{
    if (unlikely(!release.self))
        return;
    if (likely(release.block.row))
        event_release(release.self, pointer, release.block);
    else if (!is_bootstrap_block(pointer))
        event_unknown_release(release.self, frame);
    hook_leave();
}

/* Ends a resize of `old`, begun with begin_release. With no `block`, the old one was freed if
 * `size` is 0, and is otherwise as it was. */
void *finish_resize(struct release release, void *old, void *block, uint64_t size,
                    hook_frame frame);

/* All of free, for every hook that means just that. */
void release_block(void *pointer, hook_frame frame);
