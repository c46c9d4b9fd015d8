#include "analyzer/launch/target.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/commands/command.h"
#include "analyzer/launch/preflight.h"

enum { STATUS_SIGNAL_BASE = 128, GROUP_DELAY_NS = 2000000, SCRIPT_SNIFF_BYTES = 80 };

/* What the launcher changes for itself before the fork. */
struct inheritance {
    sigset_t mask;
    struct sigaction on_child;
};

static bool is_text(const char *path)
{
    char start[SCRIPT_SNIFF_BYTES];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = file < 0 ? -1 : read(file, start, sizeof start);
    close(file);
    return count >= 0 && !memchr(start, '\0', (size_t)count);
}

/* Returns only on failure, with the cause. */
static int become_target(struct run_plan *plan, const char *path, char **command,
                         const char *preload, const struct inheritance *inheritance)
{
    static char variable[RUN_PLAN_TEXT_SIZE];
    plan->root_pid = getpid();
    if (!run_plan_format(plan, variable))
        return E2BIG;
    if (putenv(variable) != 0 || setenv("LD_PRELOAD", preload, 1) != 0)
        return errno;
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execv(path, command);
    int cause = errno;
    if (cause == ENOEXEC && is_text(path))
        execvp(path, command); /* A script with no #! line goes to the shell. */
    return cause;
}

/* A signal to the process group reaches the target by itself, and one to the launcher does not,
 * yet the two look alike. So another member of the group is asked whether it got the signal too. */
static void be_witness(int socket, char **command)
{
    /* Under another name, so that pkill does not make its signal look like the group's. */
    prctl(PR_SET_NAME, "signal-witness");
    while (command[1])
        command++;
    char *start = program_invocation_name, *end = *command + strlen(*command);
    if (start < end)
        strncpy(start, "signal-witness", (size_t)(end - start));
    dup2(socket, 0);
    close_range(1, ~0U, 0);
    for (unsigned char number; read(0, &number, 1) == 1;) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, number);
        unsigned char got_it =
            sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = GROUP_DELAY_NS}) > 0;
        if (write(0, &got_it, 1) != 1)
            break;
    }
    _exit(0);
}

static void start_witness(struct target *target, char **command)
{
    int sockets[2];
    target->witness_socket = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return;
    target->witness_pid = fork();
    if (target->witness_pid == 0)
        be_witness(sockets[1], command);
    close(sockets[1]);
    target->witness_socket = sockets[0];
}

/* The far end of a pipe must see it close when the target closes it. */
static void let_go_of_descriptors(const struct run_options *options)
{
    const char *names[] = {options->massif_out_file, options->json_out_file, options->log_file};
    bool writes_to_one = false;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        writes_to_one |=
            names[i] && (strncmp(names[i], "/dev/", 5) == 0 || strncmp(names[i], "/proc/", 6) == 0);
    if (!writes_to_one)
        close_range(STDERR_FILENO + 1, ~0U, 0);
    int null = open("/dev/null", O_RDWR);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        if (fcntl(standard, F_GETFD) < 0 || (standard != STDERR_FILENO && !writes_to_one))
            dup2(null, standard);
    if (null > STDERR_FILENO)
        close(null);
}

static int fork_and_exec(struct target *target, struct run_plan *plan, const char *path,
                         char **command, const char *preload, const struct inheritance *inheritance)
{
    int report[2], cause = 0;
    if (pipe2(report, O_CLOEXEC) != 0)
        return errno;
    target->pid = fork();
    if (target->pid == 0) {
        cause = become_target(plan, path, command, preload, inheritance);
        _exit(write(report[1], &cause, sizeof cause) > 0 ? STATUS_CANNOT_RUN
                                                         : STATUS_LAUNCHER_FAILED);
    }
    cause = target->pid < 0 ? errno : 0;
    close(report[1]);
    if (!cause && read(report[0], &cause, sizeof cause) > 0)
        waitpid(target->pid, NULL, 0);
    close(report[0]);
    return cause;
}

int target_start(struct target *target, struct run_plan *plan, const char *path, char **command,
                 const char *preload, struct error *error)
{
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    struct inheritance inheritance;
    sigfillset(&target->handled);
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(&target->handled, left_alone[i]);
    sigprocmask(SIG_BLOCK, &target->handled, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);
    plan->launcher_pid = getpid();
    int cause = fork_and_exec(target, plan, path, command, preload, &inheritance);
    if (cause) {
        error_set(error, "cannot run '%s': %s", command[0],
                  cause == ENOENT ? "its interpreter is missing" : strerror(cause));
        return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    plan->root_pid = target->pid;
    let_go_of_descriptors(&plan->options);
    start_witness(target, command);
    return 0;
}

static bool went_to_the_group(const struct target *target, int signal_number)
{
    unsigned char byte = (unsigned char)signal_number;
    return send(target->witness_socket, &byte, 1, MSG_NOSIGNAL) == 1 &&
           read(target->witness_socket, &byte, 1) == 1 && byte;
}

static void pass_on(const struct target *target, const siginfo_t *info)
{
    bool is_about_the_launcher = info->si_code <= SI_USER && info->si_pid == getpid();
    /* A signal from the target is meant for its parent, or its group. */
    bool is_from_the_target = info->si_code <= SI_USER && info->si_pid == target->pid;
    bool has_reached_it =
        went_to_the_group(target, info->si_signo) && getpgid(target->pid) == getpgrp();
    if (is_about_the_launcher || is_from_the_target || has_reached_it)
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(target->pid, info->si_signo, info->si_value);
    else
        kill(target->pid, info->si_signo);
}

bool target_wait(struct target *target, uint64_t timeout_ns)
{
    siginfo_t info;
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    if (sigtimedwait(&target->handled, &info, &timeout) < 0)
        return false;
    if (info.si_signo != SIGCHLD) {
        pass_on(target, &info);
        return false;
    }
    if (waitpid(target->pid, &target->wait_status, WNOHANG) != target->pid)
        return false;
    close(target->witness_socket);
    return true;
}

int target_end_likewise(const struct target *target)
{
    if (target->witness_pid > 0 && kill(target->witness_pid, SIGKILL) == 0)
        waitpid(target->witness_pid, NULL, 0);
    if (!WIFSIGNALED(target->wait_status))
        return WEXITSTATUS(target->wait_status);
    int number = WTERMSIG(target->wait_status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0); /* The core that matters is the target's. */
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return STATUS_SIGNAL_BASE + number;
}
