/* Usage: ways_to_fork WAY SANDBOX THREADS. Makes one child, with a heap large enough to keep. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "sandboxes.h"

enum { THREADS = 2, CHILD_STATUS = 7, HANDLER_FORKS = 3 };

ALLOCATOR(before_child)
ALLOCATOR(freed_by_child)
ALLOCATOR(in_child)
ALLOCATOR(after_child)
ALLOCATOR(in_thread)
ALLOCATOR(interrupted)

static char **words;
static void *shared_block;
static atomic_long thread_calls;
static atomic_bool ends;
static volatile sig_atomic_t forks, is_child, last_status;

static bool sandbox_is(const char *name)
{
    return strcmp(words[2], name) == 0;
}

static void *allocate_once(void *unused)
{
    free(in_thread(100));
    thread_calls++;
    return unused;
}

static void *keep_calling(void *churns)
{
    do {
        pthread_t thread;
        if (churns)
            CHECK(!pthread_create(&thread, NULL, allocate_once, NULL) &&
                  !pthread_join(thread, NULL));
        else
            allocate_once(NULL);
    } while (!ends);
    return NULL;
}

static int be_child(void *unused)
{
    (void)unused;
    in_child(3 * MIB);
    free(shared_block);
    if (sandbox_is("strict")) {
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        syscall(SYS_exit, CHILD_STATUS);
    }
    _exit(CHILD_STATUS);
}

static int status_of(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static void fork_now(int number)
{
    (void)number;
    if (is_child || forks == HANDLER_FORKS)
        return;
    pid_t child = _Fork();
    is_child = child == 0;
    forks++;
    if (child != 0)
        last_status = status_of(child);
}

/* Each child returns into the call that was interrupted, and the last one does the work. */
static int fork_in_handlers(long *calls)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    signal(SIGALRM, fork_now);
    for (int i = 0; i < 2; i++, ++*calls)
        free(interrupted(1000)); /* From here on, glibc takes no lock for this. */
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    for (int armed = -1; forks < HANDLER_FORKS && !is_child; ++*calls) {
        if (armed != forks && (armed = forks) < HANDLER_FORKS)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
        free(interrupted(1000));
    }
    if (is_child && forks == HANDLER_FORKS)
        be_child(NULL);
    if (is_child)
        _exit(0);
    return last_status;
}

static int run_child(const char *way, long *calls)
{
    static _Alignas(16) char stack[64 << 10];
    pid_t child = -1;
    if (strcmp(way, "handler") == 0)
        return fork_in_handlers(calls);
    if (strcmp(way, "posix_spawn") == 0)
        posix_spawn(&child, words[0], NULL, NULL, (char *[]){words[0], "child", words[2], NULL},
                    environ);
    else if (strcmp(way, "clone") == 0)
        child = clone(be_child, stack + sizeof stack, SIGCHLD, NULL);
    else if (strcmp(way, "fork") == 0)
        child = fork();
    else
        child = vfork();
    if (child == 0)
        be_child(NULL); /* NOLINT(clang-analyzer-unix.Vfork): programs do. */
    return status_of(child);
}

int main(int count, char **arguments)
{
    words = arguments;
    if (count == 3)
        be_child(NULL);
    before_child(5 * MIB);
    shared_block = freed_by_child(2 * MIB);
    if (!sandbox_is("none"))
        forgo_privileges();
    if (sandbox_is("loose"))
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &loose_filter) == 0);
    if (sandbox_is("tight"))
        CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &tight_filter) == 0);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_t threads[THREADS];
    int started = strcmp(words[3], "none") == 0 ? 0 : THREADS;
    for (int i = 0; i < started; i++)
        pthread_create(&threads[i], NULL, keep_calling, strcmp(words[3], "busy") ? &ends : NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (started && thread_calls < 10)
        sched_yield();

    long calls = 0;
    CHECK(run_child(words[1], &calls) == CHILD_STATUS << 8);
    after_child(1234);
    ends = true;
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    printf("%ld %ld\n", thread_calls, calls);
}
