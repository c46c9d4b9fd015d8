#include "analyzer/tracing/tracee.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/array.h"
#include "analyzer/proc/process.h"
#include "common/system_call.h"

enum {
    EAGER_LOOKS = 50,
    LOOK_GAP_MICROSECONDS = 100,
    LONGEST_REST_NS = 500000000, /* No signal tells of a main thread that has left. */
    ABANDONING_NS = 1000000000,
};

static ARRAY(struct tracee) followed;
static bool has_met_unfinished_call, is_abandoning;
static int fatal_signal;

static bool take_from_followed(struct tracee *tracee, pid_t thread)
{
    for (size_t i = 0; i < followed.count; i++) {
        if (followed.items[i].thread == thread) {
            *tracee = followed.items[i];
            tracee->is_released = false;
            followed.items[i] = followed.items[--followed.count];
            return true;
        }
    }
    return false;
}

int tracee_seize(struct tracee *tracee, pid_t thread, struct address_range libc)
{
    if (take_from_followed(tracee, thread)) {
        tracee->libc = libc;
        tracee_ask_to_stop(tracee);
        return 0;
    }
    *tracee = (struct tracee){.thread = thread, .libc = libc, .observation = call_observe(thread)};
    if (ptrace(PTRACE_SEIZE, thread, NULL, PTRACE_O_TRACESYSGOOD) == 0) {
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        return 0;
    }
    int cause = errno;
    char state = proc_state(thread);
    tracee->state = TRACEE_GONE;
    return state == 'Z' || state == 'X' ? ESRCH : cause;
}

void tracee_ask_to_stop(struct tracee *tracee)
{
    if (tracee->state != TRACEE_RUNS)
        return;
    if (tracee->rest == REST_NONE)
        tracee->observation = call_observe(tracee->thread);
    ptrace(PTRACE_INTERRUPT, tracee->thread, NULL, NULL);
}

static bool has_handler(pid_t thread, int signal)
{
    char *status = proc_text(thread, "status");
    const char *mask = strstr(status, "\nSigCgt:");
    bool is_caught = mask && strtoull(mask + strlen("\nSigCgt:"), NULL, 16) >> (signal - 1) & 1;
    free(status);
    return is_caught;
}

static bool is_event_stop(int status)
{
    return status >> 8 == PTRACE_EVENT_STOP;
}

/* A handler and job control would have cut the call short with no tracer too. A signal that the
 * program ignores would not have woken it. */
static bool cuts_calls_short(pid_t thread, int status)
{
    return is_event_stop(status) ? (status & 0xFF) != SIGTRAP
                                 : status != SYSCALL_STOP && has_handler(thread, status);
}

static bool is_overdue(const struct tracee *tracee)
{
    return tracee->blocking.deadline_ns && monotonic_ns() >= tracee->blocking.deadline_ns;
}

/* Returns false if the thread has gone on into the kernel. */
static bool take_stop_in_rest(struct tracee *tracee, int status, const struct registers *now)
{
    if (status == SYSCALL_STOP && tracee->rest == REST_BEFORE_ENTRY) {
        tracee->rest = REST_IN_KERNEL;
        if (!tracee->is_released) /* Each stop uses up the request for one. */
            ptrace(PTRACE_INTERRUPT, tracee->thread, NULL, NULL);
        ptrace(PTRACE_SYSCALL, tracee->thread, NULL, NULL);
        return false;
    }
    if (tracee->rest != REST_RETURNED)
        call_add_result(tracee->thread, &tracee->registers, &tracee->blocking,
                        status == SYSCALL_STOP ? registers_result(now) : -EINTR);
    tracee->rest = REST_RETURNED;
    if (tracee->blocking.is_unfinished && cuts_calls_short(tracee->thread, status))
        call_interrupt(tracee->thread, &tracee->registers, &tracee->blocking);
    if (!is_event_stop(status) && status != SYSCALL_STOP && !tracee->blocking.is_unfinished)
        tracee->rest = REST_NONE; /* A handler is about to change the registers. */
    return true;
}

/* A stop is only looked at, and not taken: so the kernel keeps its signal, should we die. */
static void look(struct tracee *tracee)
{
    pid_t thread = tracee->thread;
    siginfo_t change = {0};
    int outcome =
        waitid(P_PID, (id_t)thread, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
    if (outcome == 0 && change.si_pid == 0)
        return;
    if (outcome != 0 || change.si_code != CLD_TRAPPED) {
        if (outcome == 0 && change.si_code != CLD_EXITED)
            fatal_signal = change.si_status;
        waitid(P_PID, (id_t)thread, &change, WEXITED | WNOHANG | __WALL);
        tracee->state = TRACEE_GONE;
        return;
    }
    int status = change.si_status;
    struct registers now;
    if (!registers_read(thread, &now)) /* It is being killed. */
        return;
    if (tracee->rest != REST_NONE && !take_stop_in_rest(tracee, status, &now))
        return;
    if (!is_event_stop(status)) {
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        ptrace(PTRACE_CONT, thread, NULL, status == SYSCALL_STOP ? 0L : (long)status);
        return;
    }
    if (tracee->rest == REST_NONE) {
        tracee->registers = now;
        tracee->blocking =
            cuts_calls_short(thread, status)
                ? (struct blocking_call){0}
                : call_examine(thread, &tracee->registers, &tracee->observation, tracee->libc);
        has_met_unfinished_call |= tracee->blocking.is_unfinished;
    }
    tracee->rest = REST_NONE;
    tracee->state = TRACEE_STOPPED;
}

/* A main thread's end is told last. Its parent hears of it only once it has been reaped here. */
static void give_up_zombie(struct tracee *tracee)
{
    look(tracee);
    if (tracee->state == TRACEE_RUNS)
        tracee_release(tracee);
}

enum tracee_state tracee_await(struct tracee *tracee, uint64_t until_ns)
{
    for (int looks = 0; tracee->state == TRACEE_RUNS; looks++) {
        look(tracee);
        if (tracee->state != TRACEE_RUNS || monotonic_ns() > until_ns)
            break;
        if (looks < EAGER_LOOKS)
            sched_yield();
        else if (proc_state(tracee->thread) == 'Z')
            give_up_zombie(tracee);
        else
            usleep(LOOK_GAP_MICROSECONDS);
    }
    return tracee->state;
}

void tracee_shorten_wait(struct tracee *tracee)
{
    call_shorten_timeout(tracee->thread, &tracee->registers, &tracee->blocking);
}

static void resume(struct tracee *tracee, int request)
{
    if (tracee->state != TRACEE_STOPPED)
        return;
    tracee_shorten_wait(tracee);
    if (tracee->blocking.is_unfinished && !is_abandoning &&
        call_resume(tracee->thread, &tracee->registers, &tracee->blocking)) {
        tracee->rest = REST_BEFORE_ENTRY;
        request = PTRACE_SYSCALL;
    } else {
        tracee->blocking = (struct blocking_call){0};
    }
    /* A thread that is being killed cannot be detached, and has yet to be reaped. */
    bool is_resumed = ptrace(request, tracee->thread, NULL, NULL) == 0;
    tracee->state = is_resumed && request == PTRACE_DETACH ? TRACEE_GONE : TRACEE_RUNS;
}

void tracee_continue(struct tracee *tracee)
{
    resume(tracee, PTRACE_CONT);
}

void tracee_release(struct tracee *tracee)
{
    resume(tracee, PTRACE_DETACH);
    tracee->is_released = true;
    if (tracee->state == TRACEE_RUNS)
        array_push(&followed, *tracee);
    tracee->state = TRACEE_GONE;
}

/* Returns when they must next be looked at, if no signal comes. */
static uint64_t look_at_followed(void)
{
    uint64_t next_ns = monotonic_ns() + LONGEST_REST_NS;
    for (size_t i = followed.count; i-- > 0;) {
        struct tracee *tracee = &followed.items[i];
        look(tracee);
        resume(tracee, PTRACE_DETACH);
        uint64_t deadline_ns = tracee->blocking.deadline_ns;
        if (tracee->state == TRACEE_GONE)
            *tracee = followed.items[--followed.count];
        else if (tracee->rest == REST_IN_KERNEL && is_overdue(tracee))
            ptrace(PTRACE_INTERRUPT, tracee->thread, NULL, NULL);
        else if (tracee->rest == REST_IN_KERNEL && deadline_ns && deadline_ns < next_ns)
            next_ns = deadline_ns;
    }
    return next_ns;
}

/* A main thread that has left needs nothing more than this process's end. */
static bool is_any_followed(void)
{
    for (size_t i = 0; i < followed.count; i++)
        if (proc_state(followed.items[i].thread) != 'Z')
            return true;
    return false;
}

bool tracees_follow(enum following how, int descriptor, uint64_t until_ns)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGCHLD);
    struct pollfd sources[] = {{.fd = signalfd(-1, &stops, SFD_NONBLOCK | SFD_CLOEXEC), POLLIN},
                               {.fd = descriptor, POLLIN}};
    while (!sources[1].revents) {
        sigtimedwait(&stops, NULL, &(struct timespec){0});
        uint64_t next_ns = look_at_followed(), now_ns = monotonic_ns();
        if (now_ns >= until_ns || (how == WHILE_ANY_IS_LEFT && !is_any_followed()))
            break;
        next_ns = next_ns < until_ns ? next_ns : until_ns;
        struct timespec rest = {.tv_nsec = next_ns > now_ns ? (long)(next_ns - now_ns) : 0};
        ppoll(sources, 2, followed.count || until_ns != UINT64_MAX ? &rest : NULL, NULL);
    }
    close(sources[0].fd);
    return is_any_followed();
}

uint64_t tracees_last_deadline_ns(uint64_t limit_ns)
{
    uint64_t last_ns = 0;
    for (size_t i = 0; i < followed.count; i++) {
        uint64_t deadline_ns = followed.items[i].blocking.deadline_ns;
        if (deadline_ns > last_ns && deadline_ns <= limit_ns)
            last_ns = deadline_ns;
    }
    return last_ns;
}

void tracees_abandon(void)
{
    is_abandoning = true;
    for (size_t i = 0; i < followed.count; i++) {
        followed.items[i].is_released = false;
        tracee_ask_to_stop(&followed.items[i]);
    }
    tracees_follow(WHILE_ANY_IS_LEFT, -1, monotonic_ns() + ABANDONING_NS);
}

bool tracees_need_following(void)
{
    return has_met_unfinished_call;
}

int tracees_fatal_signal(void)
{
    return fatal_signal;
}
