/* The way into and out of every hook. While one is under way, calls that nest inside it (from the
 * allocator, or a signal handler) are passed on unrecorded, so that each block counts once. */
#pragma once

#include "preload/record/writer.h"

/* A pause stops only what makes new blocks. */
enum purpose { TO_ALLOCATE, TO_RELEASE };

struct writer *hook_enter_slowly(hook_frame frame, enum purpose purpose);

/* Returns NULL if the call is only to be passed on. Otherwise hook_leave must follow. */
HOT struct writer *hook_enter(hook_frame frame, enum purpose purpose)
{
    if (unlikely(this_thread.busy ||
                 this_thread.generation !=
                     atomic_load_explicit(&wiped.generation, memory_order_relaxed)))
        return hook_enter_slowly(frame, purpose);
    this_thread.busy = frame;
    atomic_signal_fence(memory_order_seq_cst);
    struct writer *self = this_thread.writer;
    if (!self)
        __builtin_unreachable();
    return self;
}

HOT void hook_leave(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    this_thread.busy = NULL;
}

/* For a request that failed although hook_enter returned NULL. */
void hook_note_failure(uint64_t size, hook_frame frame);

/* The next definition of a libc function, looked up at the start. dlsym would wipe out the
 * program's dlerror, and is not safe after vfork. */
struct next_function {
    const char *name;
    void *address;
};

#define NEXT_FUNCTION(name)                                                                        \
    static struct next_function next_##name                                                        \
        __attribute__((used, section("next_functions"), aligned(8))) = {#name, NULL}

#define NEXT(name) ((__typeof__(name) *)next_function_address(&next_##name))

void *next_function_address(struct next_function *function);
void next_functions_resolve(void);
