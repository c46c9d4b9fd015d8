/* Calls that change what the recorder may do later, or tell it something about a thread. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <threads.h>
#include <unistd.h>

#include "preload/hooks/guard.h"
#include "preload/process/bypass.h"
#include "preload/process/ending.h"
#include "preload/process/filing.h"
#include "preload/process/lifecycle.h"
#include "preload/process/stack_usage.h"
#include "preload/record/pages.h"

NEXT_FUNCTION(pipe2);
NEXT_FUNCTION(pthread_create);
NEXT_FUNCTION(thrd_create);
NEXT_FUNCTION(pthread_setname_np);
NEXT_FUNCTION(prctl);
NEXT_FUNCTION(chroot);
NEXT_FUNCTION(setuid);
NEXT_FUNCTION(seteuid);
NEXT_FUNCTION(setreuid);
NEXT_FUNCTION(setresuid);
NEXT_FUNCTION(dlclose);

/* libunwind would keep a pipe on the first two free descriptors, for checks that we do for it. */
EXPORT int pipe2(int ends[2], int flags)
{
    if (!this_thread.bootstrapping)
        return NEXT(pipe2)(ends, flags);
    errno = EMFILE;
    return -1;
}

/* Some moments are the last at which the recording can safely become a file. */
static void file_while_possible(hook_frame frame)
{
    if (!lifecycle_is_own_process(frame[1]) || recorder.filed || this_thread.busy)
        return;
    this_thread.busy = frame;
    filing_now();
    hook_leave();
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    file_while_possible(HOOK_FRAME);
    if (recorder.status == RECORDING && recorder.header->has_stacks)
        stack_usage_wrap(&routine, &argument);
    int error = NEXT(pthread_create)(thread, attributes, routine, argument);
    struct writer *self = recorder.pages_as_heap ? hook_enter(HOOK_FRAME, TO_RELEASE) : NULL;
    if (self) {
        pages_settle(self);
        hook_leave();
    }
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    file_while_possible(HOOK_FRAME);
    return NEXT(thrd_create)(thread, routine, argument);
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    int error = NEXT(pthread_setname_np)(thread, name);
    if (!error && lifecycle_is_own_process(HOOK_FRAME[1]))
        writers_rename(thread, name);
    return error;
}

EXPORT int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    unsigned long words[4];
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(list, unsigned long);
    va_end(list);
    /* Without privileges, the first of these must come before any filter, however that is set. */
    if ((option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP) && !recorder.sandboxed &&
        lifecycle_is_own_process(HOOK_FRAME[1])) {
        file_while_possible(HOOK_FRAME);
        ending_before_sandbox();
        recorder.sandboxed = true;
    }
    if (option == PR_SET_SECCOMP && words[0] == SECCOMP_MODE_STRICT && recorder.sandboxed)
        recorder_stop(REC_SANDBOXED);
    int result = NEXT(prctl)(option, words[0], words[1], words[2], words[3]);
    if (option == PR_SET_NAME && result == 0 && lifecycle_is_own_process(HOOK_FRAME[1]))
        writers_rename(pthread_self(), (const char *)words[0]);
    return result;
}

EXPORT int chroot(const char *path)
{
    file_while_possible(HOOK_FRAME);
    return NEXT(chroot)(path);
}

/* Shells and make set their ids to what they are already, just before exec. */
static void file_before_becoming(uid_t user, hook_frame frame)
{
    if (!recorder.sandboxed && user != (uid_t)-1 && user != (uid_t)system_call(SYS_geteuid))
        file_while_possible(frame);
}

EXPORT int setuid(uid_t user)
{
    file_before_becoming(user, HOOK_FRAME);
    return NEXT(setuid)(user);
}

EXPORT int seteuid(uid_t effective)
{
    file_before_becoming(effective, HOOK_FRAME);
    return NEXT(seteuid)(effective);
}

EXPORT int setreuid(uid_t user, uid_t effective)
{
    file_before_becoming(effective, HOOK_FRAME);
    return NEXT(setreuid)(user, effective);
}

EXPORT int setresuid(uid_t user, uid_t effective, uid_t saved)
{
    file_before_becoming(effective, HOOK_FRAME);
    return NEXT(setresuid)(user, effective, saved);
}

EXPORT int dlclose(void *handle)
{
    if (lifecycle_is_own_process(HOOK_FRAME[1]))
        bypass_check_deep_binding();
    return NEXT(dlclose)(handle);
}
