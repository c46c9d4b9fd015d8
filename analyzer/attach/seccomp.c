#include "analyzer/attach/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyzer/base/array.h"
#include "analyzer/proc/process.h"
#include "analyzer/tracing/tracee.h"
#include "common/system_call.h"

enum { STOP_WAIT_NS = 2000000000 };

/* Those of the loader and of the library, but for what an attached one never does. */
static const short needed_calls[] = {
    SYS_brk,          SYS_clock_gettime,   SYS_close,          SYS_faccessat,    SYS_flock,
    SYS_fstat,        SYS_ftruncate,       SYS_futex,          SYS_getcwd,       SYS_getpid,
    SYS_getppid,      SYS_getrandom,       SYS_gettid,         SYS_madvise,      SYS_membarrier,
    SYS_memfd_create, SYS_mincore,         SYS_mmap,           SYS_mprotect,     SYS_mremap,
    SYS_munmap,       SYS_nanosleep,       SYS_newfstatat,     SYS_openat,       SYS_prctl,
    SYS_pread64,      SYS_prlimit64,       SYS_pwrite64,       SYS_read,         SYS_readlinkat,
    SYS_recvmsg,      SYS_restart_syscall, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
    SYS_socketpair,   SYS_symlinkat,       SYS_tgkill,         SYS_truncate,     SYS_unlinkat};

/* What the accumulator may hold as an instruction is reached. Filters only ever jump forwards. */
struct reach {
    enum { NEVER, WITH_VALUE, WITH_ANYTHING } kind;
    uint32_t value;
};

static void arrive(struct reach *reaches, size_t count, size_t at, struct reach reach)
{
    if (at < count)
        reaches[at] = reaches[at].kind == NEVER ||
                              (reaches[at].kind == reach.kind && reaches[at].value == reach.value)
                          ? reach
                          : (struct reach){WITH_ANYTHING, 0};
}

static bool holds(struct sock_filter step, uint32_t value)
{
    uint16_t test = BPF_OP(step.code);
    return test == BPF_JEQ   ? value == step.k
           : test == BPF_JGT ? value > step.k
           : test == BPF_JGE ? value >= step.k
                             : (value & step.k) != 0;
}

static bool is_harmless(struct sock_filter step)
{
    uint32_t action = step.k & SECCOMP_RET_ACTION_FULL;
    return BPF_RVAL(step.code) == BPF_K &&
           (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
            action == SECCOMP_RET_ERRNO || action == SECCOMP_RET_TRACE);
}

/* With any arguments. */
static bool may_kill(const struct sock_filter *program, size_t count, uint32_t call)
{
    struct reach *reaches = xcalloc(count + 1, sizeof *reaches);
    bool may = false;
    reaches[0].kind = WITH_ANYTHING;
    for (size_t at = 0; at < count; at++) {
        struct sock_filter step = program[at];
        struct reach now = reaches[at];
        if (now.kind == NEVER)
            continue;
        if (BPF_CLASS(step.code) == BPF_RET) {
            may |= !is_harmless(step);
        } else if (step.code == (BPF_JMP | BPF_JA)) {
            arrive(reaches, count, at + 1 + step.k, now);
        } else if (BPF_CLASS(step.code) == BPF_JMP) {
            bool is_known = now.kind == WITH_VALUE && BPF_SRC(step.code) == BPF_K;
            if (!is_known || holds(step, now.value))
                arrive(reaches, count, at + 1 + step.jt, now);
            if (!is_known || !holds(step, now.value))
                arrive(reaches, count, at + 1 + step.jf, now);
        } else {
            bool is_known = step.code == (BPF_LD | BPF_W | BPF_ABS) &&
                            step.k <= offsetof(struct seccomp_data, arch);
            arrive(reaches, count, at + 1,
                   is_known ? (struct reach){WITH_VALUE, step.k ? AUDIT_ARCH_X86_64 : call}
                            : (struct reach){WITH_ANYTHING, 0});
        }
    }
    free(reaches);
    return may;
}

struct audit {
    long own_filters;
    bool is_unreadable;
    int fatal_call;
};

static void read_filters(struct audit *audit, pid_t thread, long count)
{
    static struct sock_filter program[BPF_MAXINSNS];
    for (long index = 0; index < count; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, index, program);
        audit->is_unreadable |= length <= 0;
        for (size_t i = 0; length > 0 && i < sizeof needed_calls / sizeof *needed_calls; i++)
            if (may_kill(program, (size_t)length, (uint32_t)needed_calls[i]))
                audit->fatal_call = needed_calls[i];
    }
}

/* A process under a filter may read none. One with no more filters than this command has is taken
 * to share them, as the processes of a container do. */
static void audit_thread(pid_t thread, void *context)
{
    struct audit *audit = context;
    long mode = proc_status_number(thread, "Seccomp"),
         count = proc_status_number(thread, "Seccomp_filters");
    if (mode <= 0 || audit->is_unreadable || audit->fatal_call >= 0 ||
        (mode == SECCOMP_MODE_FILTER && count > 0 && count <= audit->own_filters))
        return;
    struct tracee tracee = {.state = TRACEE_GONE};
    int cause = mode == SECCOMP_MODE_FILTER && count > 0
                    ? tracee_seize(&tracee, thread, (struct address_range){0})
                    : EPERM;
    if (tracee_await(&tracee, monotonic_ns() + STOP_WAIT_NS) == TRACEE_STOPPED)
        read_filters(audit, thread, count);
    else
        audit->is_unreadable = tracee.state == TRACEE_RUNS || (cause && cause != ESRCH);
    tracee_release(&tracee);
}

bool seccomp_allows_attaching(pid_t pid, struct error *error)
{
    struct audit audit = {proc_status_number(getpid(), "Seccomp_filters"), .fatal_call = -1};
    proc_visit_threads(pid, audit_thread, &audit);
    if (audit.fatal_call >= 0)
        error_set(error,
                  "cannot attach to process %d: its seccomp filter might kill it for system call "
                  "%d, which massline's library makes",
                  (int)pid, audit.fatal_call);
    else if (audit.is_unreadable)
        error_set(error,
                  "cannot attach to process %d: it is under seccomp, in strict mode or with a "
                  "filter that cannot be read, and so might be killed",
                  (int)pid);
    else
        return true;
    error->hint =
        audit.fatal_call >= 0
            ? "start it with 'massline run', or have the filter return errors"
            : "reading a filter takes root, outside any sandbox; or start it with 'massline run'";
    return false;
}
