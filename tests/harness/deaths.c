/* Peaks at 11 MiB, holds 3 MiB, and then ends in one way or another. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "scenario.h"

ALLOCATOR(hold)
ALLOCATOR(spike)
ALLOCATOR(last_words)
ALLOCATOR(churn_small)
ALLOCATOR(churn_large)

static void live(void)
{
    hold(3 * MIB);
    free(spike(8 * MIB));
}

static void say_last_words(void)
{
    last_words(77);
}

NOINLINE static int overflow(volatile int depth)
{
    return depth < 0 ? 0 : overflow(depth + 1) + depth;
}

static void *exit_from_thread(void *unused)
{
    (void)unused;
    exit(7);
}

static void exit_from_handler(int number)
{
    (void)number;
    _exit(7);
}

static void die(char **arguments)
{
    const char *how = arguments[0];
    pthread_t thread;
    live();
    atexit(say_last_words);
    at_quick_exit(say_last_words);
    if (strcmp(how, "exit") == 0)
        exit(7);
    if (strcmp(how, "_exit") == 0)
        _exit(7);
    if (strcmp(how, "_Exit") == 0)
        _Exit(7);
    if (strcmp(how, "quick_exit") == 0)
        quick_exit(7);
    if (strcmp(how, "exit_group") == 0)
        syscall(SYS_exit_group, 7);
    if (strcmp(how, "thread") == 0 && pthread_create(&thread, NULL, exit_from_thread, NULL) == 0)
        pthread_exit(NULL);
    if (strcmp(how, "handler") == 0 && signal(SIGUSR1, exit_from_handler) != SIG_ERR)
        raise(SIGUSR1);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "fault") == 0)
        *(volatile int *)keep(NULL) = 1;
    if (strcmp(how, "overflow") == 0)
        overflow(0);
    if (strcmp(how, "double_free") == 0) {
        void *block = malloc(24), *again = keep(block);
        free(block);
        free(again);
    }
    raise(atoi(how));
}

static void linger(char **arguments)
{
    (void)arguments;
    live();
    announce();
    wait_for_end_of_input();
}

static void report_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    char line[32];
    int value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
    int length = snprintf(line, sizeof line, "%d %d\n", number, value);
    CHECK(write(STDOUT_FILENO, line, (size_t)length) == length);
    if (number == SIGRTMAX)
        _exit(0);
}

/* Prints each signal that it gets, until SIGRTMAX. */
static void count_signals(char **arguments)
{
    const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH, SIGRTMIN, SIGRTMAX};
    struct sigaction action = {.sa_sigaction = report_signal, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &action, NULL);
    if (arguments[0])
        CHECK(setpgid(0, 0) == 0);
    announce();
    for (;;)
        pause();
}

static _Atomic(void *) shared[1024];

NOINLINE static void *at_depth(unsigned depth, size_t size)
{
    if (depth == 0)
        return size < 200 ? keep(churn_small(size)) : keep(churn_large(size));
    return keep(at_depth(depth - 1, size));
}

static void *churn(void *seed)
{
    for (unsigned state = (unsigned)(size_t)seed;;) {
        void *block = at_depth(rand_r(&state) % 12, 1 + rand_r(&state) % 1000);
        if (rand_r(&state) % 8 == 0)
            block = realloc(block, 1 + rand_r(&state) % 1000);
        free(atomic_exchange(&shared[rand_r(&state) % 1024], block));
    }
    return NULL;
}

/* Threads free one another's blocks, of 1 MiB at most in all, until the process is killed. */
static void churn_in_threads(char **arguments)
{
    hold(3 * MIB);
    announce();
    pthread_t thread;
    for (size_t i = 1; i < 4; i++)
        pthread_create(&thread, NULL, churn, (void *)(i + 4 * (size_t)atoi(arguments[0])));
    churn(NULL);
}

/* Ends while other threads are allocating. */
static void leave_threads_running(char **arguments)
{
    (void)arguments;
    hold(3 * MIB);
    pthread_t thread;
    for (size_t i = 1; i < 4; i++)
        pthread_create(&thread, NULL, churn, (void *)i);
    while (!shared[0])
        continue;
}

SCENARIOS(SCENARIO(leave_threads_running), SCENARIO(die), SCENARIO(linger), SCENARIO(count_signals),
          SCENARIO(churn_in_threads))
