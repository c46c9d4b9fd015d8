/* What a program may do to itself that a recorder inside it could get wrong. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

#include "sandboxes.h"

ALLOCATOR(in_worker)
ALLOCATOR(in_timer)
ALLOCATOR(stepped)

static void expect_success(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

NOINLINE static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        free(in_worker(100));
    keep(NULL);
}

static void *descend_often(void *unused)
{
    for (int i = 0; i < 200000; i++)
        descend(i % 7);
    return unused;
}

static void vfork_child_calls_first(char **arguments)
{
    (void)arguments;
    pid_t worker = fork();
    if (worker == 0) {
        pthread_t thread;
        pid_t child = vfork();
        if (child == 0) {
            free(keep(malloc(1))); /* NOLINT(clang-analyzer-unix.Vfork): programs do. */
            _exit(0);
        }
        expect_success(child);
        pthread_create(&thread, NULL, descend_often, NULL);
        descend_often(NULL);
        pthread_join(thread, NULL);
        exit(0);
    }
    expect_success(worker);
}

static sem_t timer_has_run;

static void on_timer(union sigval unused)
{
    (void)unused;
    for (int i = 0; i < 20000; i++)
        in_timer(100);
    sem_post(&timer_has_run);
}

/* libc starts the timer's threads itself, while the child has no file yet. */
static void timer_threads(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 5; i++) {
        pid_t child = fork();
        if (child == 0) {
            timer_t timer;
            struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                                     .sigev_notify_function = on_timer};
            sem_init(&timer_has_run, 0, 0);
            CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
            timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
            long calls = 0;
            for (; sem_trywait(&timer_has_run) != 0; calls++)
                free(in_worker(100));
            printf("%d %ld\n", (int)getpid(), calls);
            exit(0);
        }
        expect_success(child);
    }
}

#if defined(__x86_64__)
enum { TRAP_FLAG = 0x100, SYSCALL_INSTRUCTION = 0x050F, VDSO_SIZE = 8192 };
static volatile sig_atomic_t is_child, is_stepping, forks;

static void fork_at_this_instruction(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    /* The vDSO starts again whenever the kernel's clock has ticked, so it would never get through.
     */
    if ((uintptr_t)registers[REG_RIP] - getauxval(AT_SYSINFO_EHDR) < VDSO_SIZE)
        return;
    /* A call may block this signal, which is then fatal. */
    bool goes_on = is_stepping && *(uint16_t *)registers[REG_RIP] != SYSCALL_INSTRUCTION;
    pid_t child = goes_on ? _Fork() : -1;
    is_child = child == 0;
    if (child > 0)
        expect_success(child);
    forks += child > 0;
    registers[REG_EFL] =
        child > 0 ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
}

/* Each child ends the calls that it was forked in, and makes another. */
static void fork_everywhere(char **arguments)
{
    (void)arguments;
    sigaction(SIGTRAP,
              &(struct sigaction){.sa_sigaction = fork_at_this_instruction, .sa_flags = SA_SIGINFO},
              NULL);
    for (int i = 1; i <= 2000; i++) {
        if ((is_stepping = i % 1000 == 0))
            raise(SIGTRAP);
        free(stepped(i == 1000 ? 5000 : 10));
        is_stepping = false;
        if (is_child)
            _exit(!in_worker(10));
    }
    printf("%d\n", forks);
}

#define FOR_THIS_PROCESSOR SCENARIO(fork_everywhere),
#else
#define FOR_THIS_PROCESSOR
#endif

static void *serve(void *unused)
{
    free(in_worker(100));
    return unused;
}

/* No two threads running have the same stack, and so the same handle. */
static void thread_for_each_request(char **arguments)
{
    enum { STACKS = 64, STACK_BYTES = 64 << 10 };
    char(*stacks)[STACK_BYTES] = mmap(NULL, STACKS * sizeof *stacks, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    forgo_privileges();
    if (arguments[0])
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &tight_filter) == 0);
    for (int request = 0; request < 5000; request++) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stacks[request * 7 % STACKS], STACK_BYTES);
        CHECK(!pthread_create(&thread, &attributes, serve, NULL) && !pthread_join(thread, NULL));
    }
}

static long locked_kib(void)
{
    char line[100];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmLck:", 6) == 0)
            kib = atol(line + 6);
    if (status)
        fclose(status);
    return kib;
}

/* FLAGS. Prints what is locked at once, and after the recorder's tables have grown. */
static void lock_memory(char **arguments)
{
    free(in_worker(100));
    if (mlockall(atoi(arguments[0])) != 0)
        exit(errno);
    long at_first = locked_kib();
    for (int i = 0; i < 100000; i++)
        CHECK(in_worker(10));
    printf("%ld %ld\n", at_first, locked_kib());
}

/* COUNT PLUGIN [OTHER...] */
static void reload(char **arguments)
{
    for (char **other = arguments + 2; *other; other++)
        CHECK(dlopen(*other, RTLD_LAZY));
    for (int i = atoi(arguments[0]); i > 0; i--) {
        void *plugin = dlopen(arguments[1], RTLD_NOW);
        CHECK(plugin && dlclose(plugin) == 0);
    }
}

static void overrun(char **arguments)
{
    (void)arguments;
    char *block = in_worker(10);
    memset(block, 1, 12);
    free(keep(block));
}

SCENARIOS(FOR_THIS_PROCESSOR SCENARIO(vfork_child_calls_first), SCENARIO(timer_threads),
          SCENARIO(thread_for_each_request), SCENARIO(lock_memory), SCENARIO(reload),
          SCENARIO(overrun))
