/* The way into and out of every hook. While one is under way, calls that nest inside it (from the
 * allocator, or a signal handler) are passed on unrecorded, so that each block counts once. */
#pragma once

#include "preload/count/thread_state.h"
#include "preload/process/threads.h"

/* A pause stops only what makes new blocks. */
enum purpose { TO_ALLOCATE, TO_RELEASE };

HOT void hook_leave(struct thread_state *self)
{
    keep_order();
    atomic_store_explicit(&self->busy, NULL, memory_order_release);
}

/* All that is rare fails one of these two tests. The thread state is marked busy before the second,
 * so a fork or a stop either finds it busy, or is noticed. */
HOT bool hook_enter_quickly(struct thread_state *self, hook_frame frame)
{
    if (unlikely(own_read(self->busy)))
        return false;
    atomic_store_explicit(&self->busy, frame, memory_order_relaxed);
    keep_order();
    if (likely(self->generation == owner_generation()))
        return true;
    hook_leave(self);
    return false;
}

/* Sends the thread's next call off the usual quick paths, and all that it makes inside a region. */
HOT void hook_leave_quick_paths(struct thread_state *self)
{
    self->generation = 0;
}

/* For a thread whose guard is disarmed only because of a region. An inspection disarms it from
 * outside, and closes the gate first. */
HOT bool hook_enter_if_ready(struct thread_state *self, hook_frame frame)
{
    if (own_read(self->busy) || !self->visitor || !self->ready_generation)
        return false;
    atomic_store_explicit(&self->busy, frame, memory_order_relaxed);
    keep_order();
    if (self->ready_generation == owner_generation() && !threads_may_be_wanted())
        return true;
    hook_leave(self);
    return false;
}

struct thread_state *hook_enter_slowly(hook_frame frame, enum purpose purpose);

/* Returns NULL if the call is only to be passed on. Otherwise hook_leave must follow. */
HOT struct thread_state *hook_enter(hook_frame frame, enum purpose purpose)
{
    struct thread_state *self = this_thread;
    return likely(hook_enter_quickly(self, frame)) ? self : hook_enter_slowly(frame, purpose);
}

/* The hook under way will never end: a handler is jumping out of it, or has. */
void hook_abandon(void);

/* Between these, a new thread's calls to the allocator are massline's doing, and go unrecorded. */
void hook_set_aside(bool is_aside);
