#include "analyzer/tracing/tracee.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/proc.h"
#include "common/system_call.h"

enum { EAGER_LOOKS = 50, LOOK_GAP_MICROSECONDS = 100, NS_PER_MS = 1000000 };

int tracee_seize(struct tracee *tracee, pid_t thread, struct address_range libc)
{
    *tracee = (struct tracee){.thread = thread, .libc = libc, .sleep = sleep_observe(thread)};
    if (ptrace(PTRACE_SEIZE, thread, NULL, NULL) == 0) {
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
    tracee->sleep = sleep_observe(tracee->thread);
    ptrace(PTRACE_INTERRUPT, tracee->thread, NULL, NULL);
}

/* A stop is only looked at, and not taken: so the kernel keeps its signal, should we die. */
static void look(struct tracee *tracee)
{
    siginfo_t news = {0};
    int outcome =
        waitid(P_PID, (id_t)tracee->thread, &news, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
    if (outcome == 0 && news.si_pid == 0)
        return;
    if (outcome != 0 || news.si_code != CLD_TRAPPED) {
        waitid(P_PID, (id_t)tracee->thread, &news, WEXITED | WNOHANG | __WALL);
        tracee->state = TRACEE_GONE;
        return;
    }
    if (!registers_read(tracee->thread, &tracee->registers))
        return; /* It is being killed. */
    registers_undo_interruption(tracee->thread, &tracee->registers);
    if (news.si_status >> 8 == PTRACE_EVENT_STOP) {
        tracee->state = TRACEE_STOPPED;
        sleep_confirm(tracee->thread, &tracee->sleep);
    } else {
        ptrace(PTRACE_INTERRUPT, tracee->thread, NULL, NULL);
        ptrace(PTRACE_CONT, tracee->thread, NULL, (long)news.si_status);
    }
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
            tracee->state = TRACEE_GONE; /* A main thread's end is told last. */
        else
            usleep(LOOK_GAP_MICROSECONDS);
    }
    return tracee->state;
}

void tracee_shorten_wait(struct tracee *tracee)
{
    uint64_t waited_ms = range_holds(tracee->libc, tracee->registers.program_counter)
                             ? sleep_length_ns(&tracee->sleep) / NS_PER_MS
                             : 0;
    if (waited_ms > 0)
        registers_shorten_wait(tracee->thread, &tracee->registers, waited_ms);
    tracee->sleep.since_ns += waited_ms * NS_PER_MS;
}

static void resume(struct tracee *tracee, int request)
{
    if (tracee->state != TRACEE_STOPPED)
        return;
    tracee_shorten_wait(tracee);
    ptrace(request, tracee->thread, NULL, NULL);
    tracee->state = request == PTRACE_CONT ? TRACEE_RUNS : TRACEE_GONE;
}

void tracee_continue(struct tracee *tracee)
{
    resume(tracee, PTRACE_CONT);
}

void tracee_release(struct tracee *tracee)
{
    resume(tracee, PTRACE_DETACH);
}
