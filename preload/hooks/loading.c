/* Calls that have to do with loading libraries. */
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/patch/linked.h"
#include "preload/process/bypass.h"
#include "preload/process/start.h"
#include "preload/python/interpreter.h"
#include "preload/store/owner.h"

NEXT_FUNCTION(pipe2);
NEXT_FUNCTION(dlclose);

/* libunwind would keep a pipe on the first two free descriptors, for checks that we do for it. */
EXPORT int pipe2(int ends[2], int flags)
{
    if (!allocator_is_bootstrapping())
        return NEXT(pipe2)(ends, flags);
    errno = EMFILE;
    return -1;
}

EXPORT int dlclose(void *handle)
{
    if (start_catch_up(HOOK_FRAME[1]))
        bypass_check_deep_binding();
    int result = NEXT(dlclose)(handle);
    python_forget_if_unloaded();
    return result;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __gmon_start__(void);

/* Each library calls this, if anything defines it, before its constructors run. Those may call an
 * allocator inside the program, and ours comes too late to patch that. */
EXPORT void __gmon_start__(void)
{
    if (owner_state() == OWNER_UNSTARTED && !loader_has_attached_us() &&
        linked_allocator_is_exported())
        start_catch_up(0);
}
/* NOLINTEND(bugprone-reserved-identifier) */
