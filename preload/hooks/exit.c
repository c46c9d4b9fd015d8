/* The ways out of a process that run no destructors. */
#include <stdlib.h>
#include <unistd.h>

#include "preload/lifecycle/ending.h"
#include "preload/system/next.h"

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
