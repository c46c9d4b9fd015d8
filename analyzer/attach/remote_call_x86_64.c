#include "analyzer/attach/remote_call.h"

#include <cpuid.h>
#include <elf.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    VECTOR_BYTES = 16 << 10,
    TEXT_BYTES = 64,
    SYSCALL_BYTES = 2,
    DIRECTION_FLAG = 0x400,
    CONTENDED = 2,
    /* The layout of XSAVE, with the kernel's marks in a signal's frame. */
    MARKS_OFFSET = 464,
    FEATURES_OFFSET = 512,
    SMALLEST_STATE_BYTES = 576,
    XSAVE_LEAF = 0xD,
    HAS_XSTATE = 1,
    LONGEST_CALL_SECONDS = 10,
};

struct remote_caller {
    const struct inferior *inferior;
    struct tracee *tracee;
    unsigned char vectors[VECTOR_BYTES];
    size_t vector_bytes;
    uint64_t signal_mask;
    int saved_errno;
    uintptr_t saved_dlerror;
    uintptr_t frame, text; /* The frame starts with the return address. */
    bool is_lost;
};

bool is_asleep(const struct tracee *tracee)
{
    return tracee->blocking.is_unfinished ||
           (tracee->registers.system_call >= 0 &&
            is_restart_code(registers_result(&tracee->registers)));
}

bool waits_for_lock(const struct tracee *tracee)
{
    const struct user_regs_struct *general = &tracee->registers.general;
    return tracee->registers.system_call == SYS_futex &&
           (general->rsi & (unsigned)FUTEX_CMD_MASK) == FUTEX_WAIT &&
           (uint32_t)general->rdx == CONTENDED;
}

static bool write_memory(const struct remote_caller *caller, uintptr_t address, const void *bytes,
                         size_t size)
{
    return remote_write(&caller->inferior->remote, address, bytes, size);
}

/* The kernel takes no more than the thread's own size, which lacks the features that it never used.
 */
static size_t mark_vectors(unsigned char *state)
{
    struct _fpx_sw_bytes marks = {.magic1 = FP_XSTATE_MAGIC1, .xstate_size = SMALLEST_STATE_BYTES};
    memcpy(&marks.xstate_bv, state + FEATURES_OFFSET, sizeof marks.xstate_bv);
    marks.xstate_bv |= 3;
    for (unsigned feature = 2, size, offset, unused; feature < 63; feature++)
        if (marks.xstate_bv >> feature & 1 &&
            __get_cpuid_count(XSAVE_LEAF, feature, &size, &offset, &unused, &unused) &&
            offset + size > marks.xstate_size)
            marks.xstate_size = offset + size;
    marks.extended_size = marks.xstate_size + (uint32_t)FP_XSTATE_MAGIC2_SIZE;
    memcpy(state + MARKS_OFFSET, &marks, sizeof marks);
    memcpy(state + marks.xstate_size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
    return marks.extended_size;
}

/* rt_sigreturn restarts nothing, so a call that was waiting is made anew. */
static ucontext_t context_of(const struct remote_caller *caller, uintptr_t vectors)
{
    const struct user_regs_struct *r = &caller->tracee->registers.general;
    bool restarts = is_asleep(caller->tracee) && is_restart_code((long)r->rax);
    const unsigned long long words[NGREG] = {[REG_R8] = r->r8,
                                             r->r9,
                                             r->r10,
                                             r->r11,
                                             r->r12,
                                             r->r13,
                                             r->r14,
                                             r->r15,
                                             r->rdi,
                                             r->rsi,
                                             r->rbp,
                                             r->rbx,
                                             r->rdx,
                                             [REG_RAX] = restarts ? r->orig_rax : r->rax,
                                             r->rcx,
                                             r->rsp,
                                             [REG_RIP] = r->rip - (restarts ? SYSCALL_BYTES : 0),
                                             r->eflags,
                                             [REG_CSGSFS] = r->cs | r->ss << 48};
    ucontext_t context = {.uc_flags = HAS_XSTATE, .uc_mcontext.fpregs = (fpregset_t)vectors};
    memcpy(context.uc_mcontext.gregs, words, sizeof words);
    memcpy(&context.uc_sigmask, &caller->signal_mask, sizeof caller->signal_mask);
    return context;
}

static bool write_frame(struct remote_caller *caller)
{
    static unsigned char marked[VECTOR_BYTES + FP_XSTATE_MAGIC2_SIZE];
    memcpy(marked, caller->vectors, VECTOR_BYTES);
    size_t size = mark_vectors(marked);
    caller->text =
        caller->tracee->registers.stack_pointer - red_zone_bytes - CALL_SCRATCH_BYTES - TEXT_BYTES;
    uintptr_t vectors = (caller->text - size) & -(uintptr_t)64;
    ucontext_t context = context_of(caller, vectors);
    caller->frame = ((vectors - sizeof context) & -(uintptr_t)16) - sizeof(uintptr_t);
    return write_memory(caller, vectors, marked, size) &&
           write_memory(caller, caller->frame + sizeof(uintptr_t), &context, sizeof context);
}

static uintptr_t errno_address(const struct remote_caller *caller)
{
    return caller->tracee->registers.thread_pointer + (uintptr_t)caller->inferior->errno_offset;
}

static uintptr_t dlerror_address(const struct remote_caller *caller)
{
    return caller->tracee->registers.thread_pointer + (uintptr_t)caller->inferior->dlerror_offset;
}

/* Every call to the loader frees the thread's last error, whose text the program may still hold. */
static bool hide_dlerror(struct remote_caller *caller)
{
    return remote_read(&caller->inferior->remote, dlerror_address(caller), &caller->saved_dlerror,
                       sizeof(uintptr_t)) &&
           write_memory(caller, dlerror_address(caller), &(uintptr_t){0}, sizeof(uintptr_t));
}

/* dlerror frees an error of ours when it is asked a second time. */
static void restore_dlerror(struct remote_caller *caller)
{
    for (int calls = 0;
         calls < 2 && remote_word(&caller->inferior->remote, dlerror_address(caller)); calls++)
        remote_call(caller, caller->inferior->functions[LIBC_DLERROR], 0, 0);
    if (!caller->is_lost)
        write_memory(caller, dlerror_address(caller), &caller->saved_dlerror, sizeof(uintptr_t));
}

struct remote_caller *remote_caller_begin(const struct inferior *inferior, struct tracee *tracee)
{
    struct remote_caller *caller = xcalloc(1, sizeof *caller);
    caller->inferior = inferior;
    caller->tracee = tracee;
    tracee_shorten_wait(tracee);
    caller->vector_bytes =
        registers_read_vectors(tracee->thread, caller->vectors, sizeof caller->vectors);
    if (caller->vector_bytes >= SMALLEST_STATE_BYTES &&
        ptrace(PTRACE_GETSIGMASK, tracee->thread, sizeof caller->signal_mask,
               &caller->signal_mask) == 0 &&
        remote_read(&inferior->remote, errno_address(caller), &caller->saved_errno, sizeof(int)) &&
        write_frame(caller) && hide_dlerror(caller))
        return caller;
    free(caller);
    return NULL;
}

uintptr_t remote_caller_pass_text(struct remote_caller *caller, const char *text)
{
    write_memory(caller, caller->text, text, strnlen(text, TEXT_BYTES - 1) + 1);
    return caller->text;
}

static void do_nothing(int number)
{
    (void)number;
}

/* Returns the stop's status, or 0 if the thread has gone or the alarm has rung. */
static int await_stop(pid_t thread)
{
    siginfo_t change = {0};
    return waitid(P_PID, (id_t)thread, &change, WEXITED | WSTOPPED | WNOWAIT | __WALL) == 0 &&
                   change.si_code == CLD_TRAPPED
               ? change.si_status
               : 0;
}

/* It is caught as it asks for rt_sigreturn, which would forget what is left of a time-out. It asks
 * for something harmless instead, and is stopped with the same step before it. */
static bool await_return(const struct remote_caller *caller)
{
    pid_t thread = caller->tracee->thread;
    struct user_regs_struct now;
    for (int status = 0; ptrace(PTRACE_SYSCALL, thread, NULL,
                                status >> 8 || status == SYSCALL_STOP ? 0L : (long)status) == 0 &&
                         (status = await_stop(thread));) {
        if (status != SYSCALL_STOP || ptrace(PTRACE_GETREGS, thread, NULL, &now) != 0 ||
            now.orig_rax != SYS_rt_sigreturn || now.rsp != caller->frame + sizeof(uintptr_t))
            continue;
        now.orig_rax = SYS_getpid;
        now.rip = caller->inferior->signal_return;
        ptrace(PTRACE_SETREGS, thread, NULL, &now);
        for (status = 0; ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) == 0 &&
                         ptrace(PTRACE_CONT, thread, NULL, (long)status) == 0 &&
                         (status = await_stop(thread));)
            if (status >> 8 == PTRACE_EVENT_STOP)
                return true;
        break;
    }
    return false;
}

bool remote_call(struct remote_caller *caller, uintptr_t function, uintptr_t first,
                 uintptr_t second)
{
    pid_t thread = caller->tracee->thread;
    struct user_regs_struct call = caller->tracee->registers.general;
    call.rip = function;
    call.rsp = caller->frame;
    call.rdi = first;
    call.rsi = second;
    call.rax = 0;
    call.orig_rax = -1ULL;
    call.eflags &= ~(unsigned long long)DIRECTION_FLAG;
    if (caller->is_lost ||
        !write_memory(caller, caller->frame, &caller->inferior->signal_return, sizeof(uintptr_t)) ||
        ptrace(PTRACE_SETREGS, thread, NULL, &call) != 0)
        return false;
    ptrace(PTRACE_SETSIGMASK, thread, sizeof(uint64_t), &(uint64_t){UINT64_MAX});
    sigset_t ring;
    sigemptyset(&ring);
    sigaddset(&ring, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    sigprocmask(SIG_UNBLOCK, &ring, NULL);
    alarm(LONGEST_CALL_SECONDS);
    caller->is_lost = !await_return(caller);
    alarm(0);
    if (caller->is_lost) {
        caller->tracee->state = TRACEE_RUNS;
        caller->tracee->blocking = (struct blocking_call){0};
        tracee_ask_to_stop(caller->tracee);
    }
    return !caller->is_lost;
}

/* Until the last step, the thread would still restore itself. */
void remote_caller_end(struct remote_caller *caller)
{
    pid_t thread = caller->tracee->thread;
    restore_dlerror(caller);
    if (!caller->is_lost) {
        write_memory(caller, errno_address(caller), &caller->saved_errno, sizeof(int));
        ptrace(PTRACE_SETREGSET, thread, NT_X86_XSTATE,
               &(struct iovec){caller->vectors, caller->vector_bytes});
        ptrace(PTRACE_SETSIGMASK, thread, sizeof caller->signal_mask, &caller->signal_mask);
        ptrace(PTRACE_SETREGS, thread, NULL, &caller->tracee->registers.general);
    }
    free(caller);
}
