#include "analyzer/attach/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyzer/proc/process.h"
#include "analyzer/tracing/tracee.h"
#include "common/seccomp_filter.h"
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

static bool may_kill(const struct sock_filter *program, size_t count, uint32_t call)
{
    static struct seccomp_machine scratch[BPF_MAXINSNS];
    return seccomp_filter_may_kill(program, (unsigned)count, (int)call, scratch);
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
