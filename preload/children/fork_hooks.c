/* Hooks for _Fork, clone and vfork, which make a child without running the pthread_atfork handlers.
 */
#include <sched.h>
#include <stdarg.h>
#include <unistd.h>

#include "preload/loader/next.h"
#include "preload/os/basics.h"
#include "preload/os/vfork_child.h"
#include "preload/process/fork.h"
#include "preload/process/start.h"

enum { MAX_NESTED_VFORKS = 8 };

NEXT_FUNCTION(_Fork);
NEXT_FUNCTION(clone);
NEXT_FUNCTION(vfork);

EXPORT pid_t _Fork(void)
{
    pid_t child = NEXT(_Fork)();
    if (child == 0)
        fork_notice_child();
    return child;
}

struct helper {
    int (*function)(void *);
    void *argument;
};

static int run_helper(void *copy)
{
    const struct helper *helper = copy;
    fork_notice_child();
    return helper->function(helper->argument);
}

/* A child in this memory must find the recording ready, or it would start one under its own id. */
EXPORT int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
    va_list list;
    va_start(list, argument);
    void *words[3];
    for (int i = 0; i < 3; i++)
        words[i] = va_arg(list, void *);
    va_end(list);
    struct helper helper = {function, argument};
    bool is_vfork_child =
        (flags & (CLONE_VM | CLONE_VFORK | CLONE_SETTLS)) == (CLONE_VM | CLONE_VFORK);
    if (flags & CLONE_VM) {
        start_catch_up(HOOK_FRAME[1]);
    } else if (function && !(flags & CLONE_SETTLS)) {
        function = run_helper;
        argument = &helper;
    }
    if (is_vfork_child)
        vfork_child_arrives();
    int child = NEXT(clone)(function, stack, flags, argument, words[0], words[1], words[2]);
    if (is_vfork_child)
        vfork_child_has_left();
    return child;
}

/* vfork returns twice, and its child overwrites the stack, so its hook is in assembly. That keeps
 * its return address here. */
static _Thread_local void *return_addresses[MAX_NESTED_VFORKS];
static _Thread_local unsigned vfork_depth;

INTERNAL void *vfork_begin(void *return_address);
INTERNAL void *vfork_end(pid_t result);

/* Returns the real vfork. */
void *vfork_begin(void *return_address)
{
    start_catch_up((uintptr_t)return_address);
    void *real_vfork = next_function_address(&next_vfork);
    return_addresses[vfork_depth++ % MAX_NESTED_VFORKS] = return_address;
    vfork_child_arrives();
    return real_vfork;
}

/* Runs in the child, and later in the parent. Returns the address to go back to. */
void *vfork_end(pid_t result)
{
    void *return_address = return_addresses[(vfork_depth - 1) % MAX_NESTED_VFORKS];
    if (result != 0) {
        vfork_child_has_left();
        vfork_depth--;
    }
    return return_address;
}
