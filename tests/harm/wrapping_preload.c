/* Another tool's preload: its wrappers allocate, and its clock is years ahead. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <time.h>

#include "scenario.h"

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int clock_gettime(clockid_t clock, struct timespec *now)
{
    free(keep(malloc(10)));
    int result = NEXT(clock_gettime)(clock, now);
    now->tv_sec += strcmp(program_invocation_short_name, "massline") == 0 ? 0 : 100000000;
    return result;
}

void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset)
{
    free(keep(malloc(10)));
    return NEXT(mmap)(hint, size, protection, flags, file, offset);
}

__attribute__((constructor)) static void start_meddling(void)
{
    keep(malloc(123));
}
