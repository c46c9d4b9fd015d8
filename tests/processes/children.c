/* The ways in which a program makes other processes. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>

#include "scenario.h"

enum { NOBODY = 65534 };

ALLOCATOR(kept_by_both)
ALLOCATOR(freed_by_child)
ALLOCATOR(in_child)
ALLOCATOR(in_grandchild)
ALLOCATOR(in_parent_later)
ALLOCATOR(in_thread)
ALLOCATOR(in_handler)

static int status_of(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static pid_t fork_by(const char *how)
{
    if (strcmp(how, "clone") == 0)
        return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    return strcmp(how, "_Fork") == 0 ? _Fork() : fork();
}

/* BYTES: holds that much, and prints its id. */
static void hold(char **arguments)
{
    in_child((size_t)atol(arguments[0]));
    announce();
}

/* HOW BYTES [SIGNAL] */
static void inherit(char **arguments)
{
    kept_by_both(5 * MIB);
    void *block = freed_by_child(2 * MIB);
    pid_t child = fork_by(arguments[0]);
    if (child == 0) {
        in_child((size_t)atol(arguments[1]));
        free(block);
        if (arguments[2])
            raise(atoi(arguments[2]));
        exit(3);
    }
    in_parent_later(1000);
    CHECK(status_of(child) == (arguments[2] ? atoi(arguments[2]) : 3 << 8));
}

static void generations(char **arguments)
{
    (void)arguments;
    kept_by_both(MIB);
    pid_t child = fork();
    if (child == 0) {
        in_child(2 * MIB);
        if ((child = fork()) == 0) {
            in_grandchild(4 * MIB);
            _exit(0);
        }
    }
    CHECK(status_of(child) == 0);
}

/* Children of 2, 3, ... MiB. */
static void many_children(char **arguments)
{
    for (size_t i = 0; i < (size_t)atoi(arguments[0]); i++) {
        pid_t child = fork();
        if (child == 0) {
            in_child((2 + i * 7 % 15) * MIB);
            _exit(0);
        }
        CHECK(status_of(child) == 0);
    }
}

static void exec_by(const char *how, char **command)
{
    if (strcmp(how, "execl") == 0)
        execl(command[0], command[0], command[1], command[2], NULL);
    if (strcmp(how, "execle") == 0)
        execle(command[0], command[0], command[1], command[2], NULL, environ);
    if (strcmp(how, "fexecve") == 0)
        fexecve(open(command[0], O_RDONLY | O_CLOEXEC), command, environ);
    if (strcmp(how, "raw") == 0)
        syscall(SYS_execve, command[0], command, environ);
    execvp(command[0], command);
    _exit(errno == ENOENT ? 127 : 126);
}

/* NOLINTBEGIN(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork): as dash does */
static pid_t vfork_and_exec(char **command)
{
    pid_t child = vfork();
    if (child == 0) {
        free(in_handler(10));
        exec_by("execvp", command);
    }
    return child;
}
/* NOLINTEND(clang-analyzer-unix.Vfork,clang-analyzer-security.insecureAPI.vfork) */

/* HOW PROGRAM WORD WORD: ends with the program's status. */
static void start(char **arguments)
{
    const char *how = arguments[0];
    char **command = arguments + 1, line[4096];
    kept_by_both(1000);
    snprintf(line, sizeof line, "'%s' %s %s", command[0], command[1], command[2]);
    pid_t child = 0;
    int status = 127 << 8;
    if (strcmp(how, "system") == 0)
        status = system(line);
    else if (strcmp(how, "popen") == 0)
        status = pclose(popen(line, "w"));
    else if (strcmp(how, "posix_spawn") == 0)
        posix_spawnp(&child, command[0], NULL, NULL, command, environ);
    else if (strcmp(how, "vfork") == 0)
        child = vfork_and_exec(command);
    else if ((child = fork()) == 0)
        exec_by(how, command);
    status = child ? status_of(child) : status;
    in_parent_later(2000);
    exit(WEXITSTATUS(status));
}

/* The child's first call to malloc comes from its own vfork child. */
static void vfork_in_child(char **arguments)
{
    pid_t child = fork();
    if (child == 0) {
        CHECK(status_of(vfork_and_exec(arguments)) == 0);
        in_child(2 * MIB);
        announce();
        exit(3);
    }
    CHECK(status_of(child) == 3 << 8);
}

static void fail_to_exec(char **arguments)
{
    kept_by_both(1000);
    CHECK(execv(arguments[0], arguments) == -1 && errno == ENOENT);
    in_parent_later(2000);
}

static void daemonize(char **arguments)
{
    (void)arguments;
    kept_by_both(1000);
    int input = dup(STDIN_FILENO);
    CHECK(daemon(0, 0) == 0);
    in_child(2 * MIB);
    dup2(input, STDIN_FILENO);
    wait_for_end_of_input();
    in_child(MIB);
}

static void allocate_in_handler(int number)
{
    (void)number;
    free(in_handler(40));
}

static void allocate_around_fork(void)
{
    free(in_handler(200000));
}

static atomic_bool stops;

static void *allocate_until_stopped(void *unused)
{
    for (size_t round = 0; !stops; round++) {
        free(in_thread(1 + round % 5000));
        if (round % 16 == 0)
            raise(SIGUSR1); /* Only the general unwinder can cross a signal's frame. */
    }
    return unused;
}

static void fork_among_threads(char **arguments)
{
    pthread_t threads[3];
    signal(SIGUSR1, allocate_in_handler);
    pthread_atfork(allocate_around_fork, allocate_around_fork, allocate_around_fork);
    kept_by_both(5000);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, allocate_until_stopped, NULL);
    for (int i = 1; i <= atoi(arguments[0]); i++) {
        pid_t child = fork();
        if (child == 0) {
            raise(SIGUSR1);
            in_child(i % 20 == 0 ? 2 * MIB : 100);
            _exit(0);
        }
        CHECK(status_of(child) == 0);
    }
    stops = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static int allocate_many(void *unused)
{
    (void)unused;
    for (int i = 0; i < 50000; i++)
        in_thread(32);
    return 0;
}

/* The child comes to matter while its threads are recording. */
static void threads_in_child(char **arguments)
{
    (void)arguments;
    pid_t child = fork();
    thrd_t threads[4];
    for (int i = 0; child == 0 && i < 4; i++)
        thrd_create(&threads[i], allocate_many, NULL);
    for (int i = 0; child == 0 && i < 4; i++)
        thrd_join(threads[i], NULL);
    CHECK(child == 0 || status_of(child) == 0);
}

NOINLINE static void *by_many_stacks(int depth)
{
    if (depth == 0)
        return keep(in_child(100));
    keep(by_many_stacks(depth - 1));
    return keep(by_many_stacks(depth - 1));
}

static void confine(const char *how)
{
    if (strcmp(how, "chroot") == 0)
        CHECK(chroot("jail") == 0 && chdir("/") == 0);
    else
        CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

/* HOW WHO: 32,768 stacks make the recording grow after the process has lost its reach. */
static void confined(char **arguments)
{
    const char *who = arguments[1];
    if (strcmp(who, "child") != 0)
        confine(arguments[0]);
    if (strcmp(who, "program") == 0)
        execv(arguments[2], arguments + 2);
    pid_t child = strcmp(who, "self") == 0 ? 0 : fork();
    if (strcmp(who, "child") == 0 && child == 0)
        confine(arguments[0]);
    CHECK(child == 0 ? by_many_stacks(15) != NULL : status_of(child) == 0);
}

SCENARIOS(SCENARIO(hold), SCENARIO(inherit), SCENARIO(generations), SCENARIO(many_children),
          SCENARIO(start), SCENARIO(vfork_in_child), SCENARIO(fail_to_exec), SCENARIO(daemonize),
          SCENARIO(fork_among_threads), SCENARIO(threads_in_child), SCENARIO(confined))
