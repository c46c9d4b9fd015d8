#include "analyzer/attach/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyzer/proc/process.h"
#include "analyzer/tracing/tracee.h"
#include "common/own_calls.h"
#include "common/seccomp_filter.h"
#include "common/system_call.h"

enum { STOP_WAIT_NS = 2000000000 };

/* The library's, and those by which the loader and a remote call bring it in. */
static const short needed_calls[] = {OWN_CALLS_IN_ANY_PROCESS, SYS_getrandom, SYS_memfd_create,
                                     SYS_restart_syscall, SYS_rt_sigreturn};

struct audit {
    const struct inferior *inferior;
    const short *calls;
    size_t call_count;
    bool is_unreadable;
    int fatal_call; /* Or -1. */
};

/* Only root may read a filter, and only while it is under none itself. */
static void read_filters(struct audit *audit, pid_t thread)
{
    static struct sock_filter program[BPF_MAXINSNS];
    static struct seccomp_machine scratch[BPF_MAXINSNS];
    long count = proc_status_number(thread, "Seccomp_filters");
    audit->is_unreadable |= count <= 0;
    for (long index = 0; index < count; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, index, program);
        audit->is_unreadable |= length <= 0;
        for (size_t i = 0; length > 0 && i < audit->call_count; i++)
            if (seccomp_filter_may_kill(program, (unsigned)length, audit->calls[i], scratch))
                audit->fatal_call = audit->calls[i];
    }
}

/* Nothing tells whether two processes have the same filters, so only the user can vouch for it. */
static bool needs_audit(const struct audit *audit, pid_t thread)
{
    long mode = proc_status_number(thread, "Seccomp");
    if (mode <= 0 || audit->is_unreadable || audit->fatal_call >= 0)
        return false;
    return !audit->inferior->shares_filters || mode != SECCOMP_MODE_FILTER ||
           proc_status_number(thread, "Seccomp_filters") !=
               proc_status_number(getpid(), "Seccomp_filters");
}

static void stop_and_audit(pid_t thread, void *context)
{
    struct audit *audit = context;
    if (!needs_audit(audit, thread))
        return;
    struct tracee tracee = {.state = TRACEE_GONE};
    bool may_read = proc_status_number(getpid(), "Seccomp") <= 0 &&
                    proc_status_number(thread, "Seccomp") == SECCOMP_MODE_FILTER;
    int cause = may_read ? tracee_seize(&tracee, thread, audit->inferior->libc) : EPERM;
    if (tracee_await(&tracee, monotonic_ns() + STOP_WAIT_NS) == TRACEE_STOPPED)
        read_filters(audit, thread);
    else
        audit->is_unreadable = tracee.state == TRACEE_RUNS || (cause && cause != ESRCH);
    tracee_release(&tracee);
}

static bool conclude(const struct audit *audit, struct error *error)
{
    if (audit->fatal_call >= 0) {
        error_set(error,
                  "its seccomp filter might kill it for system call %d, which massline's library "
                  "makes",
                  audit->fatal_call);
        error->hint = "start it with 'massline run', or have the filter return errors";
    } else if (audit->is_unreadable) {
        error_set(error, "it is under seccomp, in strict mode or with a filter that cannot be "
                         "read, and so might be killed");
        error->hint = proc_status_number(getpid(), "Seccomp") > 0
                          ? "attach as root from outside the container or sandbox; or, if massline "
                            "is under the very same filters, say so with --same-seccomp=yes"
                          : "reading a filter takes root; or start it with 'massline run'";
    }
    return audit->fatal_call < 0 && !audit->is_unreadable;
}

static struct audit audit_for(const struct inferior *inferior, enum seccomp_purpose purpose)
{
    /* A remote call ends with getpid. The library itself keeps to the filters that it has seen. */
    static const short release_calls[] = {SYS_getpid, SYS_madvise, SYS_munmap};
    bool is_release = purpose == TO_RELEASE_TABLES;
    return (struct audit){inferior, is_release ? release_calls : needed_calls,
                          (is_release ? sizeof release_calls : sizeof needed_calls) / sizeof(short),
                          .fatal_call = -1};
}

bool seccomp_allows_attaching(const struct inferior *inferior, struct error *error)
{
    struct audit audit = audit_for(inferior, TO_RECORD);
    proc_visit_threads(inferior->remote.pid, stop_and_audit, &audit);
    return conclude(&audit, error);
}

bool seccomp_allows_thread(const struct inferior *inferior, const struct tracee *tracee,
                           enum seccomp_purpose purpose, struct error *error)
{
    struct audit audit = audit_for(inferior, purpose);
    if (tracee->state == TRACEE_STOPPED && needs_audit(&audit, tracee->thread))
        read_filters(&audit, tracee->thread);
    return conclude(&audit, error);
}
