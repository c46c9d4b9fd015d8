/* Turns the calling thread's stack into a node. Stacks are only ever read. */
#pragma once

#include "preload/record/writer.h"

/* What the fast unwinder remembers of a thread's last stack. NULL when memory has run out. */
struct trail *trail_new(void);

/* For when the trail's nodes no longer hold: a region has changed, or a library has gone. */
void unwind_forget(struct trail *trail);

/* Defined for each processor. It passes what it cannot do to unwind_with_libunwind. */
uint32_t unwind_fast(struct writer *self, hook_frame frame);

uint32_t unwind_with_libunwind(struct writer *self, hook_frame frame);

/* Follows --unwinder=libunwind or check. */
uint32_t unwind_slowly(struct writer *self, hook_frame frame);

/* The stack from the hook's caller outwards. */
HOT uint32_t unwind(struct writer *self, hook_frame frame)
{
    return likely(recorder.fast_unwinder) ? unwind_fast(self, frame) : unwind_slowly(self, frame);
}

/* The node under which a stack hangs when its outer frames are unknown. */
uint32_t unwind_cut_root(struct writer *self);

/* Calls the loader, so not from inside it. Until then, stacks that need libunwind are cut. */
void libunwind_load(void);

/* libunwind has locks of its own, which a child must not inherit. */
void libunwind_before_fork(void);
void libunwind_after_fork(bool in_child);
