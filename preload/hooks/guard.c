#include "preload/hooks/guard.h"

#include <dlfcn.h>
#include <signal.h>

#include "preload/hooks/allocator.h"
#include "preload/process/lifecycle.h"
#include "preload/record/events.h"

/* No allocator needs this much stack, so a call from so far below a hook is not inside it. */
enum { DEEPEST_NESTING_BYTES = 256 << 10 };

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker makes these. */
extern INTERNAL struct next_function __start_next_functions[], __stop_next_functions[];

void *next_function_address(struct next_function *function)
{
    if (!function->address)
        function->address = dlsym(RTLD_NEXT, function->name);
    return function->address;
}

void next_functions_resolve(void)
{
    for (struct next_function *at = __start_next_functions; at < __stop_next_functions; at++)
        next_function_address(at);
}

/* True if a longjmp or an exception has left the hook that `busy` names. */
static bool was_abandoned(hook_frame frame)
{
    uintptr_t below = (uintptr_t)this_thread.busy - (uintptr_t)frame;
    if ((below > 0 && below < DEEPEST_NESTING_BYTES) || this_thread.lock_depth > 0)
        return false;
    stack_t signal_stack = {0};
    if (!recorder.sandboxed)
        system_call(SYS_sigaltstack, NULL, &signal_stack);
    return !(signal_stack.ss_flags & SS_ONSTACK);
}

static bool comes_from_allocator(hook_frame frame)
{
    return range_holds(recorder.own_code, frame[1]) ||
           range_holds(recorder.loader_code, frame[1]) ||
           module_at((const void *)frame[1]) == allocator_module();
}

COLD struct writer *hook_enter_slowly(hook_frame frame, enum purpose purpose)
{
    if (this_thread.bootstrapping || !lifecycle_catch_up(frame[1]) || recorder.status != RECORDING)
        return NULL;
    if (this_thread.busy) {
        bool is_inside = !was_abandoned(frame);
        if (!is_inside || !comes_from_allocator(frame))
            recorder_count(REC_SKIPPED_CALLS);
        if (is_inside)
            return NULL;
        if (this_thread.writer)
            unwind_forget(this_thread.writer->trail);
    }
    uint64_t generation = wiped.generation;
    bool is_paused = recorder.paused;
    this_thread.busy = frame;
    atomic_signal_fence(memory_order_seq_cst);
    struct writer *self = is_paused && purpose == TO_ALLOCATE ? NULL : writer_claim();
    if (!self || recorder.status != RECORDING) {
        hook_leave();
        return NULL;
    }
    if (self->generation != generation)
        unwind_forget(self->trail);
    self->generation = generation;
    if (!is_paused)
        this_thread.generation = generation;
    return self;
}

void hook_note_failure(uint64_t size, hook_frame frame)
{
    bool is_watched = recorder.status == RECORDING || recorder.status == STOPPED;
    if (!is_watched || this_thread.busy || this_thread.bootstrapping ||
        recorder.header->stop == REC_SANDBOXED)
        return;
    this_thread.busy = frame;
    event_failure(size, frame);
    hook_leave();
}
