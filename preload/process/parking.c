#include "preload/process/parking.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>

#include "common/bounded_text.h"
#include "preload/count/thread_state.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/process/threads.h"

enum {
    SIGNAL_OF_CANCEL = 32,
    SIGNAL_OF_SETUID = 33,
    MAX_THREADS = 1 << 15,
    HANDLER_STACK_BYTES = 1024,
    LEAST_SIGNAL_FRAME_BYTES = 2048,
    ROUNDS = 1000,
    ROUND_NS = 50000,
    LOOK_GAP_NS = 250000000,
    GRACE_NS = 2000000000,
};

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc exports its list of streams by these. */
extern FILE *_IO_list_all;
void _IO_list_lock(void);
void _IO_list_unlock(void);
/* NOLINTEND(bugprone-reserved-identifier) */

struct stream_lock {
    int word, depth;
    pthread_t owner;
};

/* glibc's action for the signal, in the layout that rt_sigaction uses. */
static struct kernel_action {
    void (*handler)(int signal, siginfo_t *info, void *context);
    uint64_t flags, restorer, mask;
} glibcs_action;

static struct parked_threads parked;
static _Atomic bool are_streams_watched;
static _Atomic uint64_t until_ns;
static uint64_t withheld_signals, programs_mask;

static struct parked_thread *find(long tid)
{
    for (size_t i = __atomic_load_n(&parked.count, __ATOMIC_ACQUIRE); i-- > 0;)
        if (parked.threads[i].tid == tid)
            return &parked.threads[i];
    return NULL;
}

static bool is_writing_to_stream(void)
{
    for (FILE *stream = are_streams_watched ? _IO_list_all : NULL; stream;
         stream = stream->_chain) {
        const struct stream_lock *lock = (const struct stream_lock *)stream->_lock;
        if (lock && lock->owner == pthread_self() && __fwriting(stream))
            return true;
    }
    return false;
}

static struct address_range range_of(const void *start, size_t size)
{
    return (struct address_range){(uintptr_t)start, (uintptr_t)start + size};
}

/* A call that is to be repeated has been stepped back over, and one that has failed has not. */
static void note_context(struct parked_thread *thread, const mcontext_t *context)
{
#ifdef __x86_64__
    static const unsigned char call[] = {0x0F, 0x05};
    enum { SIZE_OF_STATE = 468 }; /* The kernel notes it among fxsave's spare bytes. */
    const char *place = (const char *)context->gregs[REG_RIP],
               *state = (const char *)context->fpregs;
    uint32_t size;
    memcpy(&size, state + SIZE_OF_STATE, sizeof size);
    thread->stack_pointer = (uintptr_t)context->gregs[REG_RSP];
    thread->registers = range_of(context->gregs, REG_RIP * sizeof *context->gregs);
    thread->vectors = range_of(state, size ? size : sizeof *context->fpregs);
#else
    static const unsigned char call[] = {0x01, 0x00, 0x00, 0xD4};
    const char *place = (const char *)context->pc;
    thread->stack_pointer = context->sp;
    thread->registers = range_of(context->regs, sizeof context->regs);
    thread->vectors = range_of(context->__reserved, sizeof(struct fpsimd_context));
#endif
    thread->is_in_wrapper = module_at(place) == module_of_libc() &&
                            (memcmp(place, call, sizeof call) == 0 ||
                             memcmp(place - sizeof call, call, sizeof call) == 0);
}

/* A thread inside a hook may hold the allocator's locks, or have a block half booked. */
static void park(int signal, siginfo_t *info, void *context)
{
    struct parked_thread *thread = find(system_call(SYS_gettid));
    if (!thread || thread->state != THREAD_IS_ASKED) {
        glibcs_action.handler(signal, info, context);
        return;
    }
    if (thread_state_hook_under_way() || lock_is_held() || is_writing_to_stream()) {
        thread->state = THREAD_IS_TO_BE_ASKED;
        return;
    }
    note_context(thread, &((const ucontext_t *)context)->uc_mcontext);
    thread->state = THREAD_IS_PARKED;
    while (kernel_time_ns() < until_ns)
        kernel_sleep_ns(LOOK_GAP_NS);
    thread->state = THREAD_IS_GONE;
}

/* 0 if the thread is running, as the kernel tells it only of one that sleeps. */
static uintptr_t sleepers_stack_pointer(long tid)
{
    static char path[48], line[256];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, "/proc/self/task/");
    bounded_add_integer(&text, tid);
    bounded_add(&text, "/syscall");
    long file = system_call(SYS_openat, AT_FDCWD, path, O_CLOEXEC),
         size = system_call(SYS_read, file, line, sizeof line - 1);
    system_call(SYS_close, file);
    line[size > 0 ? size : 0] = '\0';
    /* The line ends with the stack pointer and the program counter. */
    const char *last = strrchr(line, ' '),
               *before = last ? memrchr(line, ' ', (size_t)(last - line)) : NULL;
    return before ? strtoul(before, NULL, 16) : 0;
}

/* The kernel kills a process if a signal's frame does not fit on the thread's stack. */
static bool has_room_for_signal(long tid)
{
    uintptr_t top = sleepers_stack_pointer(tid), frame = getauxval(AT_MINSIGSTKSZ);
    size_t room = HANDLER_STACK_BYTES + (frame ? frame : LEAST_SIGNAL_FRAME_BYTES);
    return !top || range_is_readable((const void *)(top - room), room);
}

static void ask(struct parked_thread *thread, long process)
{
    thread->state = THREAD_IS_ASKED;
    if (system_call(SYS_tgkill, process, thread->tid, SIGNAL_OF_SETUID) != 0)
        thread->state = THREAD_IS_GONE;
}

/* Asks each thread that is not yet listed to park. False if there is no such thread. */
static bool ask_new_threads(long process)
{
    alignas(struct dirent64) static char entries[4096];
    size_t before = parked.count;
    long folder = system_call(SYS_openat, AT_FDCWD, "/proc/self/task", O_DIRECTORY | O_CLOEXEC),
         own = system_call(SYS_gettid);
    for (long size; folder >= 0 &&
                    (size = system_call(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            long tid = strtol(((struct dirent64 *)(entries + at))->d_name, NULL, 10);
            if (tid <= 0 || tid == own || parked.count == MAX_THREADS || (before && find(tid)))
                continue;
            struct parked_thread *thread = &parked.threads[parked.count];
            thread->tid = (int32_t)tid;
            thread->state = THREAD_IS_GONE;
            __atomic_fetch_add(&parked.count, 1, __ATOMIC_RELEASE);
            if (has_room_for_signal(tid))
                ask(thread, process);
        }
    }
    system_call(SYS_close, folder);
    return parked.count > before;
}

/* True if all have parked or ended. */
static bool ask_again(long process)
{
    bool are_still = true;
    for (struct parked_thread *thread = parked.threads; thread < parked.threads + parked.count;
         thread++) {
        if (thread->state == THREAD_IS_TO_BE_ASKED)
            ask(thread, process);
        else if (thread->state == THREAD_IS_ASKED &&
                 system_call(SYS_tgkill, process, thread->tid, 0) != 0)
            thread->state = THREAD_IS_GONE;
        are_still &= thread->state == THREAD_IS_PARKED || thread->state == THREAD_IS_GONE;
    }
    return are_still;
}

/* glibc installs its handler with the first thread. Ours takes over its flags and its way back. */
static bool take_over_signal(void)
{
    struct kernel_action action = {0};
    if (system_call(SYS_rt_sigaction, SIGNAL_OF_SETUID, NULL, &action, sizeof action.mask) != 0 ||
        !(action.flags & SA_SIGINFO) || action.handler == park)
        return false;
    glibcs_action = action;
    action.handler = park;
    action.mask = UINT64_MAX;
    return system_call(SYS_rt_sigaction, SIGNAL_OF_SETUID, &action, NULL, sizeof action.mask) == 0;
}

static uint64_t bit_of(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* Those that ask the program to end still do so, as do faults and glibc's own. */
static void withhold_signals(void)
{
    static const int passed[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,          SIGKILL,
                                 SIGSTOP, SIGSEGV, SIGBUS,  SIGILL,           SIGFPE,
                                 SIGTRAP, SIGSYS,  SIGABRT, SIGNAL_OF_CANCEL, SIGNAL_OF_SETUID};
    uint64_t signals = UINT64_MAX;
    for (size_t i = 0; i < sizeof passed / sizeof *passed; i++)
        signals &= ~bit_of(passed[i]);
    if (system_call(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &programs_mask, sizeof signals) == 0)
        withheld_signals = signals;
}

/* To ignore a signal discards it where it is pending. The action is put back, since the streams are
 * yet to be flushed, which may raise SIGPIPE. */
static void discard_withheld_signals(void)
{
    static const struct kernel_action ignore = {.handler = (void *)SIG_IGN};
    static struct kernel_action action;
    for (int signal = 1; signal < NSIG; signal++)
        if (withheld_signals & bit_of(signal) &&
            system_call(SYS_rt_sigaction, signal, &ignore, &action, sizeof action.mask) == 0)
            system_call(SYS_rt_sigaction, signal, &action, NULL, sizeof action.mask);
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &programs_mask, NULL, sizeof programs_mask);
    withheld_signals = 0;
}

void parking_begin(bool will_flush)
{
    withhold_signals();
    if (__libc_single_threaded || !take_over_signal() ||
        !(parked.threads = memory_map_sparse(MAX_THREADS * sizeof *parked.threads, page_size)))
        return;
    until_ns = kernel_time_ns() + GRACE_NS;
    if (will_flush)
        _IO_list_lock();
    are_streams_watched = will_flush;
    long process = system_call(SYS_getpid);
    threads_close_gate(true);
    ask_new_threads(process);
    /* Only a thread that runs can start another. */
    for (int round = 0; round < ROUNDS && (!ask_again(process) || ask_new_threads(process));
         round++)
        kernel_sleep_ns(ROUND_NS);
    threads_close_gate(false);
    are_streams_watched = false;
    if (will_flush)
        _IO_list_unlock();
}

void parking_hold(bool is_held)
{
    until_ns = is_held ? UINT64_MAX : kernel_time_ns() + GRACE_NS;
    if (!is_held && withheld_signals)
        discard_withheld_signals();
}

void parking_describe(struct process_layout *layout)
{
    layout->parked_threads = (uintptr_t)&parked;
}
