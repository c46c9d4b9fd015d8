/* Programs that end with status 0 only because an exit is over at once. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "scenario.h"

enum { SPARE_BYTES = 600, PAGE = 1 << 16 };

static atomic_int sleeper;

static void sleep_for_ever(void)
{
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL);
}

static void *sleep_at_end_of_stack(void *is_coroutine)
{
    static ucontext_t coroutine;
    sleeper = (int)syscall(SYS_gettid); /* This also binds the function while there is room. */
    if (is_coroutine) {
        char *guard = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(mprotect(guard + PAGE, PAGE, PROT_READ | PROT_WRITE) == 0 &&
              getcontext(&coroutine) == 0);
        coroutine.uc_stack = (stack_t){.ss_sp = guard + PAGE, .ss_size = SPARE_BYTES};
        makecontext(&coroutine, sleep_for_ever, 0);
        setcontext(&coroutine);
    }
    pthread_attr_t attributes;
    void *end;
    size_t size;
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0 &&
          pthread_attr_getstack(&attributes, &end, &size) == 0);
    char *volatile used = alloca((size_t)((char *)&size - (char *)end) - SPARE_BYTES);
    sleep_for_ever();
    (void)used;
    return NULL;
}

static bool is_asleep(int thread)
{
    char path[64];
    long call = -1;
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
    FILE *file = fopen(path, "r");
    CHECK(file);
    bool is_in_call = fscanf(file, "%ld", &call) == 1;
    fclose(file);
    return is_in_call && call == SYS_ppoll;
}

/* The argument says whose stack has no room for a signal: a "thread" or a "coroutine". */
static void full_stack(char **arguments)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, sleep_at_end_of_stack,
                         strcmp(arguments[0], "coroutine") == 0 ? &thread : NULL) == 0);
    while (!sleeper || !is_asleep(sleeper))
        usleep(1000);
}

static void fail(int number)
{
    _exit(number);
}

/* Stands in for a timer: the kernel sends a signal as soon as massline creates a file here. The
 * argument says whether that is "fatal" or "handled". */
static void late_signal(char **arguments)
{
    if (strcmp(arguments[0], "handled") == 0)
        signal(SIGIO, fail);
    CHECK(fcntl(open(".", O_DIRECTORY), F_NOTIFY, DN_CREATE) == 0);
}

SCENARIOS(SCENARIO(full_stack), SCENARIO(late_signal))
