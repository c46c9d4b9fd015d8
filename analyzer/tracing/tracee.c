#include "analyzer/tracing/tracee.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/proc/process.h"
#include "common/system_call.h"

enum { FIELDS_FROM_NAME_TO_PROCESSOR = 37, NS_PER_MS = 1000000 };

static bool waits_for_epoll(pid_t thread)
{
    char *text = proc_text(thread, "syscall");
    long call = strtol(text, NULL, 10);
    free(text);
#ifdef SYS_epoll_wait
    if (call == SYS_epoll_wait)
        return true;
#endif
    return call == SYS_epoll_pwait;
}

static double scheduler_figure(pid_t thread, const char *key)
{
    char *text = proc_text(thread, "sched");
    double figure = proc_field(text, key);
    free(text);
    return figure;
}

static int last_processor(pid_t thread)
{
    char *text = proc_text(thread, "stat");
    const char *at = strrchr(text, ')');
    for (int i = 0; at && i < FIELDS_FROM_NAME_TO_PROCESSOR; i++)
        at = strchr(at + 1, ' ');
    int processor = at ? (int)strtol(at, NULL, 10) : -1;
    free(text);
    return processor;
}

/* Each processor's scheduler has a clock of its own, which only a thread that runs there can read.
 */
static double scheduler_time_ms(int processor)
{
    cpu_set_t before, only = {0};
    CPU_SET(processor, &only);
    if (sched_getaffinity(0, sizeof before, &before) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0)
        return -1;
    double time_ms = scheduler_figure(gettid(), "se.exec_start");
    sched_setaffinity(0, sizeof before, &before);
    return time_ms;
}

struct sleep sleep_observe(pid_t thread)
{
    if (!waits_for_epoll(thread))
        return (struct sleep){0};
    struct sleep sleep = {.switches = (long)scheduler_figure(thread, "nr_voluntary_switches")};
    double then_ms = scheduler_figure(thread, "se.exec_start");
    int processor = last_processor(thread);
    double now_ms = processor >= 0 && processor < CPU_SETSIZE ? scheduler_time_ms(processor) : -1;
    if (then_ms > 0 && now_ms > 0 && proc_state(thread) == 'S')
        sleep.since_ns =
            monotonic_ns() - (now_ms > then_ms ? (uint64_t)((now_ms - then_ms) * NS_PER_MS) : 0);
    return sleep;
}

void sleep_confirm(pid_t thread, struct sleep *sleep)
{
    if (sleep->since_ns &&
        (long)scheduler_figure(thread, "nr_voluntary_switches") > sleep->switches + 1)
        sleep->since_ns = 0;
}

uint64_t sleep_length_ns(const struct sleep *sleep)
{
    return sleep->since_ns ? monotonic_ns() - sleep->since_ns : 0;
}

enum { EAGER_LOOKS = 50, LOOK_GAP_MICROSECONDS = 100 };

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
