/* The ways out of a process that run no destructors. */
#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/loader/next.h"
#include "preload/os/lock.h"
#include "preload/process/ending.h"
#include "preload/process/guard.h"

NEXT_FUNCTION(_exit);
NEXT_FUNCTION(quick_exit);
NEXT_FUNCTION(daemon);

EXPORT void _exit(int status)
{
    ending_now(REC_EXITED_ABRUPTLY, status, HOOK_FRAME);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    ending_now(REC_EXITED_ABRUPTLY, status, HOOK_FRAME);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORT void quick_exit(int status)
{
    ending_expect_quick_exit(status);
    NEXT(quick_exit)(status);
    __builtin_unreachable();
}

EXPORT int daemon(int keeps_folder, int keeps_streams)
{
    ending_expect_daemon(true);
    int result = NEXT(daemon)(keeps_folder, keeps_streams);
    ending_expect_daemon(false);
    return result;
}

/* longjmp and its kin. A signal handler may leave a hook this way, which then never ends. */

void __longjmp_chk(jmp_buf landing, int value) __attribute__((noreturn));

static void leave_any_hook(void)
{
    if (likely(!thread_state_hook_under_way()) || lock_is_held())
        return;
    owner_count(REC_SKIPPED_CALLS);
    hook_abandon();
}

#define JUMP(name)                                                                                 \
    NEXT_FUNCTION(name);                                                                           \
    EXPORT void name(jmp_buf landing, int value)                                                   \
    {                                                                                              \
        leave_any_hook();                                                                          \
        NEXT(name)(landing, value);                                                                \
        __builtin_unreachable();                                                                   \
    }

JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)
