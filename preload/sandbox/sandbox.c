/* The program gives up powers that the recorder may need: by a seccomp filter, Landlock, chroot or
 * setuid. The recording gets its file first, and a filter is shown to os/seccomp.h. */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/loader/symbols.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/raw_calls.h"
#include "preload/os/readable.h"
#include "preload/os/seccomp.h"
#include "preload/os/vfork_child.h"
#include "preload/process/ending.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/fork.h"

enum { NEARBY_CODE_BYTES = 8192 };

/* False for a vfork child, whose sandbox is not the process's. */
static bool prepare(hook_frame frame)
{
    if (vfork_child_is_running()) {
        vfork_child_confine();
        return false;
    }
    file_create_while_possible(frame);
    ending_before_sandbox();
    return true;
}

static struct sandbox_rule *propose(const struct sock_filter *program, unsigned length)
{
    lock_take();
    struct sandbox_rule *rule = memory_take(sizeof *rule + length * sizeof *program);
    if (rule) {
        rule->length = length;
        for (unsigned i = 0; i < length; i++)
            rule->program[i] = program[i];
        sandbox_propose(rule);
    } else {
        sandbox_expect_unseen();
    }
    lock_release();
    kernel_await_calls();
    return rule;
}

/* `filter` is the program's pointer, which may be bad. */
static struct sandbox_rule *sandbox_before_filter(const struct sock_fprog *filter, hook_frame frame)
{
    /* Libraries pass bad filters to learn what the kernel supports. */
    if (!filter || !prepare(frame))
        return NULL;
    if (range_is_readable(filter, sizeof *filter) && filter->len > 0 &&
        filter->len <= BPF_MAXINSNS &&
        range_is_readable(filter->filter, filter->len * sizeof *filter->filter))
        return propose(filter->filter, filter->len);
    sandbox_expect_unseen();
    return NULL;
}

static struct sandbox_rule *sandbox_before_strict_mode(hook_frame frame)
{
    return prepare(frame) ? propose(NULL, 0) : NULL;
}

static void sandbox_after_request(struct sandbox_rule *rule, bool is_in_force)
{
    if (rule)
        sandbox_settle(rule, is_in_force);
    if (rule && !sandbox_allows_recording())
        owner_stop(REC_SANDBOXED);
}

/* Code that installs its filter by an instruction of its own has the call's number near by. */
static bool names_seccomp(uintptr_t caller)
{
#if defined(__x86_64__)
    static const unsigned char loads[][5] = {
        {0xB8, SYS_seccomp & 0xFF, SYS_seccomp >> 8},  /* eax */
        {0xBF, SYS_seccomp & 0xFF, SYS_seccomp >> 8}}; /* edi */
#else
    static const uint32_t loads[] = {0xD2800008 | SYS_seccomp << 5, 0xD2800000 | SYS_seccomp << 5};
#endif
    uintptr_t first = (caller - NEARBY_CODE_BYTES) & -page_size;
    struct address_range module = module_range((const void *)caller);
    for (uintptr_t page = first; page < caller + NEARBY_CODE_BYTES; page += page_size) {
        if (!range_holds(module, page) || !is_readable(page))
            continue;
        size_t size = page_size + (is_readable(page + page_size) ? sizeof *loads : 0);
        if (memmem((const void *)page, size, &loads[0], sizeof *loads) ||
            memmem((const void *)page, size, &loads[1], sizeof *loads))
            return true;
    }
    return false;
}

static void sandbox_after_no_new_privs(hook_frame frame)
{
    if (vfork_child_is_running() || owner_state() == OWNER_UNSTARTED || sandbox_is_entered())
        return;
    /* Code that calls libc's syscall will show its filter, if it has one. */
    const struct link_map *caller = module_at((const void *)frame[1]);
    if (caller && !symbols_version_imported(caller, "syscall") && names_seccomp(frame[1]) &&
        prepare(frame))
        sandbox_expect_unseen();
    else
        sandbox_become_wary();
}

/* Calls by which a process gives up powers that the recorder may need. */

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
        return sandbox_before_strict_mode(frame);
    if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER)
        return sandbox_before_filter((const struct sock_fprog *)filter, frame);
    return NULL;
}

static void after_prctl(long option, long first, hook_frame frame)
{
    if (option == PR_SET_NO_NEW_PRIVS)
        sandbox_after_no_new_privs(frame);
    if (option == PR_SET_NAME && owner_is_caller())
        thread_states_rename(pthread_self(), (const char *)first);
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
    sandbox_after_request(rule, result == 0);
    if (result == 0)
        after_prctl(option, words[0], HOOK_FRAME);
    return result;
}

static struct sandbox_rule *before_seccomp(unsigned operation, unsigned flags, long filter,
                                           hook_frame frame)
{
    if (operation == SECCOMP_SET_MODE_STRICT && !flags && !filter)
        return sandbox_before_strict_mode(frame);
    if (operation == SECCOMP_SET_MODE_FILTER)
        return sandbox_before_filter((const struct sock_fprog *)filter, frame);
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
        file_create_while_possible(HOOK_FRAME);
    else
        forks = true;
    long result = raw_call_next(number, a, b, c, d, e, f);
    /* A positive result is a listener, or else a thread that could not be given the filter. */
    sandbox_after_request(rule,
                          result == 0 || (result > 0 && b & SECCOMP_FILTER_FLAG_NEW_LISTENER));
    if (number == SYS_prctl && result == 0)
        after_prctl((int)a, b, HOOK_FRAME);
    if (forks && result == 0)
        fork_notice_child();
    return result;
}

/* In a library that was attached, the exported names mean libc's functions. */
INTERNAL __typeof__(prctl) own_prctl __attribute__((alias("prctl"), nothrow, leaf));

/* An attach patches libc's own two. */
static void *const *route(const char *name)
{
    static void *const to_prctl = (void *)own_prctl, *const to_syscall = (void *)raw_call_hook;
    bool is_prctl = strcmp(name, "prctl") == 0;
    if (!is_prctl && strcmp(name, "syscall") != 0)
        return NULL;
    (is_prctl ? &next_prctl : &next_syscall)->address = allocator_unpatched(name);
    return is_prctl ? &to_prctl : &to_syscall;
}

const struct feature sandbox_feature = {.route = route};

EXPORT int chroot(const char *path)
{
    file_create_while_possible(HOOK_FRAME);
    return NEXT(chroot)(path);
}

/* Shells and make set their ids to what they are already, just before exec. */
static void file_before_becoming(uid_t user, hook_frame frame)
{
    if (user != (uid_t)-1 && user != (uid_t)system_call(SYS_geteuid))
        file_create_while_possible(frame);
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
