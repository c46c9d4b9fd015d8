#include "analyzer/tracing/sleep.h"

#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyzer/base/proc.h"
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
