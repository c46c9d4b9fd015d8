/* Prints all that a program can see of how it was started, and of its allocator. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "scenario.h"

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void print_signals(void)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        if (action.sa_handler != SIG_DFL || sigismember(&blocked, number))
            printf("signal %d: ignored %d, blocked %d\n", number, action.sa_handler == SIG_IGN,
                   sigismember(&blocked, number));
    }
    struct itimerval timer;
    getitimer(ITIMER_PROF, &timer);
    printf("timer %ld\n", (long)timer.it_interval.tv_usec);
}

#define SHOW(call)                                                                                 \
    do {                                                                                           \
        errno = EDOM;                                                                              \
        void *block = keep(call);                                                                  \
        int cause = errno;                                                                         \
        size_t usable = malloc_usable_size(block);                                                 \
        errno = EDOM;                                                                              \
        free(block);                                                                               \
        int later = errno;                                                                         \
        printf("%s: %d, errno %d then %d, %zu\n", #call, block != NULL, cause, later, usable);     \
    } while (0)

static void *posix_aligned(size_t alignment, size_t size)
{
    void *block = NULL;
    printf("%d ", posix_memalign(&block, alignment, size));
    return block;
}

static void print_allocator(size_t huge)
{
    SHOW(malloc(0));
    SHOW(malloc(25));
    SHOW(malloc(5 * MIB));
    SHOW(malloc(huge));
    SHOW(calloc(huge, huge));
    SHOW(realloc(keep(malloc(9)), 0));
    SHOW(realloc(keep(malloc(9)), huge));
    SHOW(reallocarray(NULL, 7, 9));
    SHOW(reallocarray(NULL, huge, huge));
    SHOW(posix_aligned(24, 10));
    SHOW(posix_aligned(64, huge));
    SHOW(memalign(huge * 8 + 1, 10));
    SHOW(aligned_alloc(16, 48));
    SHOW(valloc(huge));
    SHOW(pvalloc(huge));
}

int main(int count, char **words)
{
    int first_errno = errno, first_free = open("/dev/null", O_RDONLY);
    close(first_free);
    printf("errno %d, descriptor %d, dlerror %d\n", first_errno, first_free, dlerror() != NULL);
    for (int i = 0; i < count; i++)
        printf("[%s]\n", words[i]);
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
    print_allocator((size_t)keep((void *)((size_t)1 << 60)));
    print_signals();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    printf("%d descriptors of %lu, %d threads, umask %o, child %d\n",
           count_entries("/proc/self/fd"), (unsigned long)limit.rlim_cur,
           count_entries("/proc/self/task"), umask(0), (int)waitpid(-1, NULL, WNOHANG | __WALL));
    const char *probes[] = {"mallocx", "sdallocx", "mallctl", "tc_malloc", "mi_malloc", "unw_step"};
    for (size_t i = 0; i < sizeof probes / sizeof *probes; i++)
        printf("%s: %d\n", probes[i], dlsym(RTLD_DEFAULT, probes[i]) != NULL);
    return 42;
}
