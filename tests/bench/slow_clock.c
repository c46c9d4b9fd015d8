/* Preloaded under an emulator that logs every instruction, so that the clock moves about as far
 * between two calls as on a real processor. By the true clock the recorder would take calls to be
 * rare, and leave its hot path at each to look at the time. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SLOWDOWN = 5000, NS_PER_SECOND = 1000000000 };

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_MONOTONIC) {
        long ns = (now->tv_sec * NS_PER_SECOND + now->tv_nsec) / SLOWDOWN;
        *now = (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
    }
    return result;
}
