#include "preload/os/kernel.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "preload/os/seccomp.h"
#include "preload/os/wipe_on_fork.h"

enum { SHORT_SLEEP_NS = 200000, MOST_SHORT_SLEEPS = 100, STORES_DRAINED_NS = 1000000 };

uintptr_t page_size;
struct wipe_on_fork wipe_on_fork;

void kernel_start(void)
{
    page_size = getauxval(AT_PAGESZ);
}

static bool may_not_return(long number)
{
    return number == SYS_futex || number == SYS_nanosleep || number == SYS_wait4 ||
           number == SYS_execve;
}

long system_call6(long number, long a, long b, long c, long d, long e, long f)
{
    int counted = !may_not_return(number);
    wipe_on_fork.calls_under_way += counted;
    long result = sandbox_allows(number, (const long[]){a, b, c, d, e, f})
                      ? system_call_unchecked(number, a, b, c, d, e, f)
                      : -FORBIDDEN;
    wipe_on_fork.calls_under_way -= counted;
    return result;
}

uint64_t kernel_time_ns(void)
{
    static _Atomic uint64_t first_ns;
    if (sandbox_is_strict())
        return first_ns;
    uint64_t now = monotonic_ns();
    if (!first_ns)
        first_ns = now;
    return now;
}

/* glibc makes the id of a thread's CPU clock from the thread's id, with no system call. */
int own_thread_id(void)
{
    enum { CLOCK_KIND_BITS = 3 };
    clockid_t clock = -1;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(clock >> CLOCK_KIND_BITS);
}

void kernel_sleep_ns(long duration)
{
    struct timespec wanted = {.tv_nsec = duration};
    if (system_call(SYS_nanosleep, &wanted) != -FORBIDDEN)
        return;
    for (uint64_t end = kernel_time_ns() + duration; !sandbox_is_strict() && monotonic_ns() < end;)
        continue;
}

void kernel_barrier(void)
{
    if (system_call(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0 ||
        system_call(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        kernel_sleep_ns(STORES_DRAINED_NS);
}

void kernel_await_calls(void)
{
    for (int sleeps = 0; wipe_on_fork.calls_under_way > 0 && sleeps < MOST_SHORT_SLEEPS; sleeps++)
        kernel_sleep_ns(SHORT_SLEEP_NS);
}

uint64_t kernel_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    system_call(SYS_prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

void kernel_say(const char *text, const char *more)
{
    const char *parts[] = {"massline: ", text, more, "\n"};
    struct iovec pieces[4];
    for (int i = 0; i < 4; i++)
        pieces[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
    system_call(SYS_writev, 2, pieces, 4);
}
