#include "preload/process/guard.h"

#include <signal.h>

#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/process/start.h"
#include "preload/process/threads.h"
#include "preload/unwind/walk.h"

/* No allocator needs this much stack, so a call from so far below a hook is not inside it. */
enum { DEEPEST_NESTING_BYTES = 256 << 10 };

static _Thread_local bool stands_aside;

void hook_set_aside(bool is_aside)
{
    stands_aside = is_aside;
}

/* The unwinder may have been left half updated, so what it remembers is dropped. */
void hook_abandon(void)
{
    unwinder_forget(&this_thread->unwinder);
    hook_leave(this_thread);
}

/* True if a longjmp or an exception has left the outer hook. */
static bool was_abandoned(hook_frame frame, hook_frame outer)
{
    uintptr_t below = (uintptr_t)outer - (uintptr_t)frame;
    if ((below > 0 && below < DEEPEST_NESTING_BYTES) || lock_is_held())
        return false;
    stack_t signal_stack = {0};
    system_call(SYS_sigaltstack, NULL, &signal_stack);
    return !(signal_stack.ss_flags & SS_ONSTACK);
}

/* An allocator may call itself, or libc or the loader, which then allocate for it. */
static bool comes_from_allocator(hook_frame frame, hook_frame outer)
{
    const struct link_map *caller = module_at((const void *)frame[1]);
    return range_holds(own_code, frame[1]) || range_holds(loader_code, frame[1]) ||
           (caller == allocator_module() && caller != module_of_libc() && caller->l_name[0]) ||
           lock_is_held() || !walk_may_meet_signal(frame, outer);
}

/* False if the call lies inside another. */
static bool is_outermost(hook_frame frame)
{
    hook_frame outer = thread_state_hook_under_way();
    if (!outer)
        return true;
    bool is_inside = !was_abandoned(frame, outer);
    if (!is_inside || !comes_from_allocator(frame, outer))
        owner_count(REC_SKIPPED_CALLS);
    if (!is_inside)
        hook_abandon();
    return !is_inside;
}

static bool is_recorded(enum purpose purpose)
{
    return owner_state() == OWNER_RECORDING && (purpose == TO_RELEASE || !owner_is_paused());
}

COLD static struct thread_state *enter_with_all_checks(hook_frame frame, enum purpose purpose)
{
    if (allocator_is_bootstrapping() || stands_aside || !is_outermost(frame) ||
        !start_catch_up(frame[1]) || !is_recorded(purpose))
        return NULL;
    struct thread_state *self = thread_state_current();
    if (!self && !(self = threads_admit()))
        return NULL;
    self->busy = frame;
    uint64_t generation = owner_generation();
    bool has_waited = threads_give_way(self);
    if (!is_recorded(purpose) || self != thread_state_current()) {
        hook_leave(self);
        return NULL;
    }
    if (self->unwinder_generation != generation)
        unwinder_forget(&self->unwinder);
    self->unwinder_generation = generation;
    self->ready_generation = owner_is_paused() || has_waited ? 0 : generation;
    return self;
}

struct thread_state *hook_enter_slowly(hook_frame frame, enum purpose purpose)
{
    struct thread_state *self = this_thread;
    if (!hook_enter_if_ready(self, frame) && !(self = enter_with_all_checks(frame, purpose)))
        return NULL;
    unwinder_show_regions(&self->unwinder);
    if (self->unwinder.regions.depth == 0 && self->ready_generation)
        self->generation = self->ready_generation;
    return self;
}
