/* Calls by which a process gives up powers that the recorder may need. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "preload/hooks/raw_calls.h"
#include "preload/lifecycle/confinement.h"
#include "preload/lifecycle/filing.h"
#include "preload/lifecycle/forking.h"
#include "preload/system/kernel.h"
#include "preload/system/next.h"
#include "preload/system/readable.h"

NEXT_FUNCTION(prctl);
NEXT_FUNCTION(syscall);
NEXT_FUNCTION(chroot);
NEXT_FUNCTION(setuid);
NEXT_FUNCTION(seteuid);
NEXT_FUNCTION(setreuid);
NEXT_FUNCTION(setresuid);

static struct sandbox_rule *before_prctl(long option, long mode, long filter, hook_frame frame)
{
    if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_STRICT)
        return confinement_before_strict_mode(frame);
    if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER)
        return confinement_before_filter((const struct sock_fprog *)filter, frame);
    return NULL;
}

static void after_prctl(long option, long first, hook_frame frame)
{
    if (option == PR_SET_NO_NEW_PRIVS)
        confinement_is_possible(frame);
    if (option == PR_SET_NAME && owner_is_caller())
        writers_rename(pthread_self(), (const char *)first);
}

EXPORT int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    long words[4];
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(list, long);
    va_end(list);
    struct sandbox_rule *rule = before_prctl(option, words[0], words[1], HOOK_FRAME);
    int result = NEXT(prctl)(option, words[0], words[1], words[2], words[3]);
    confinement_after(rule, result == 0);
    if (result == 0)
        after_prctl(option, words[0], HOOK_FRAME);
    return result;
}

static struct sandbox_rule *before_seccomp(unsigned operation, unsigned flags, long filter,
                                           hook_frame frame)
{
    if (operation == SECCOMP_SET_MODE_STRICT && !flags && !filter)
        return confinement_before_strict_mode(frame);
    if (operation == SECCOMP_SET_MODE_FILTER)
        return confinement_before_filter((const struct sock_fprog *)filter, frame);
    return NULL;
}

static long look_up_and_call(long number, long a, long b, long c, long d, long e, long f)
{
    raw_call_next = next_function_address(&next_syscall);
    return raw_call_next(number, a, b, c, d, e, f);
}

raw_call_function *raw_call_next = look_up_and_call;

bool clone3_copies_process(long arguments, long size)
{
    const struct clone_args *wanted = (const struct clone_args *)arguments;
    return size >= CLONE_ARGS_SIZE_VER0 && page_size &&
           range_is_readable(wanted, CLONE_ARGS_SIZE_VER0) && !(wanted->flags & CLONE_VM) &&
           !wanted->stack;
}

long raw_call_watched(long number, long a, long b, long c, long d, long e, long f)
{
    struct sandbox_rule *rule = NULL;
    bool forks = false;
    if (number == SYS_prctl)
        rule = before_prctl((int)a, b, c, HOOK_FRAME);
    else if (number == SYS_seccomp)
        rule = before_seccomp((unsigned)a, (unsigned)b, c, HOOK_FRAME);
    else if (number == SYS_landlock_restrict_self)
        filing_while_possible(HOOK_FRAME);
    else
        forks = true;
    long result = raw_call_next(number, a, b, c, d, e, f);
    /* A positive result is a listener, or else a thread that could not be given the filter. */
    confinement_after(rule, result == 0 || (result > 0 && b & SECCOMP_FILTER_FLAG_NEW_LISTENER));
    if (number == SYS_prctl && result == 0)
        after_prctl((int)a, b, HOOK_FRAME);
    if (forks && result == 0)
        forking_notice_child();
    return result;
}

EXPORT int chroot(const char *path)
{
    filing_while_possible(HOOK_FRAME);
    return NEXT(chroot)(path);
}

/* Shells and make set their ids to what they are already, just before exec. */
static void file_before_becoming(uid_t user, hook_frame frame)
{
    if (user != (uid_t)-1 && user != (uid_t)system_call(SYS_geteuid))
        filing_while_possible(frame);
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
