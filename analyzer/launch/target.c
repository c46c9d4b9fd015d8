#include "analyzer/launch/target.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/error.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/preflight.h"
#include "analyzer/proc/process.h"
#include "common/proc_lines.h"
#include "common/system_call.h"

enum {
    STATUS_SIGNAL_BASE = 128,
    SCRIPT_SNIFF_BYTES = 80,
    GROUP_DELAY_NS = 2000000,
    /* timeout signals its child and then its group, and may lose the processor in between. */
    PARENTS_GROUP_DELAY_NS = 200000000,
};

/* Asks the witness (see be_witness) whether it too gets this signal within the delay. */
struct question {
    int signal_number;
    int delay_ns;
};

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

static bool take_signal(int number, int delay_ns)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    return sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = delay_ns}) > 0;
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
    for (struct question question; read(0, &question, sizeof question) == sizeof question;) {
        bool got_it = take_signal(question.signal_number, question.delay_ns);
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
    target->witness_socket = fcntl(sockets[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(sockets[0]);
}

static void end_witness(const struct target *target)
{
    if (target->witness_pid > 0 && kill(target->witness_pid, SIGKILL) == 0)
        waitpid(target->witness_pid, NULL, 0);
}

/* The far end of a pipe must see it close when the target closes it. */
static void let_go_of_descriptors(const struct run_plan *plan, int kept)
{
    bool writes_to_one = run_plan_names_descriptor(plan);
    if (!writes_to_one) {
        close_range(STDERR_FILENO + 1, (unsigned)kept - 1, 0);
        close_range((unsigned)(kept < 0 ? STDERR_FILENO : kept) + 1, ~0U, 0);
    }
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
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, report) != 0)
        return errno;
    target->pid = fork();
    if (target->pid == 0) {
        /* No signal may reach the program before the witness is there to see it too. */
        close(report[0]);
        if (read(report[1], &cause, 1) != 0)
            _exit(STATUS_LAUNCHER_FAILED);
        cause = become_target(plan, path, command, preload, inheritance);
        _exit(write(report[1], &cause, sizeof cause) > 0 ? STATUS_CANNOT_RUN
                                                         : STATUS_LAUNCHER_FAILED);
    }
    cause = target->pid < 0 ? errno : 0;
    close(report[1]);
    start_witness(target, command);
    shutdown(report[0], SHUT_WR);
    if (!cause && read(report[0], &cause, sizeof cause) > 0)
        waitpid(target->pid, NULL, 0);
    close(report[0]);
    return cause;
}

int target_start(struct target *target, struct run_plan *plan, const char *path, char **command,
                 const char *preload, struct error *error)
{
    struct inheritance inheritance;
    sigfillset(&target->handled);
    sigprocmask(SIG_BLOCK, &target->handled, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);
    plan->launcher_pid = getpid();
    plan->launched_ns = monotonic_ns();
    int cause = fork_and_exec(target, plan, path, command, preload, &inheritance);
    if (cause) {
        end_witness(target);
        error_set(error, "cannot run '%s': %s", command[0],
                  cause == ENOENT ? "its interpreter is missing" : strerror(cause));
        return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    plan->root_pid = target->pid;
    redirect_to_log_descriptor(&plan->options);
    let_go_of_descriptors(plan, target->witness_socket);
    return 0;
}

static bool ask_witness(const struct target *target, struct question question)
{
    bool got_it = false;
    return send(target->witness_socket, &question, sizeof question, MSG_NOSIGNAL) > 0 &&
           read(target->witness_socket, &got_it, 1) == 1 && got_it;
}

static bool went_to_the_group(const struct target *target, const siginfo_t *info)
{
    int number = info->si_signo;
    bool is_from_leader =
        info->si_code == SI_USER && info->si_pid == getppid() && info->si_pid == getpgrp();
    int delay_ns = is_from_leader ? PARENTS_GROUP_DELAY_NS : GROUP_DELAY_NS;
    if (info->si_code == SI_QUEUE || !ask_witness(target, (struct question){number, delay_ns}))
        return false;
    /* Two that come close together merge, as they would in the target. */
    while (number < SIGRTMIN && take_signal(number, is_from_leader ? GROUP_DELAY_NS : 0))
        ask_witness(target, (struct question){number, 0});
    return true;
}

static void pass_on(const struct target *target, const siginfo_t *info)
{
    bool is_about_the_launcher = info->si_code <= SI_USER && info->si_pid == getpid();
    /* A signal from the target is meant for its parent, or its group. */
    bool is_from_the_target = info->si_code <= SI_USER && info->si_pid == target->pid;
    bool has_reached_it = went_to_the_group(target, info) && getpgid(target->pid) == getpgrp();
    if (is_about_the_launcher || is_from_the_target || has_reached_it)
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(target->pid, info->si_signo, info->si_value);
    else
        kill(target->pid, info->si_signo);
}

static void suffer_default_action(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static bool is_in_the_foreground(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_foreground = tcgetpgrp(terminal) == getpgrp();
    close(terminal);
    return is_foreground;
}

/* A shell must see its job stop when the program does, and no sooner. But whoever stops the target
 * alone will wake it alone, so the launcher follows only a stop that belongs to job control. */
static void stop_likewise(struct target *target)
{
    sigset_t pending;
    if (!target->stop_signal || sigpending(&pending) != 0 || sigismember(&pending, SIGCONT))
        return;
    int number = target->asked_to_stop;
    if (!number && target->stop_signal == SIGTSTP && is_in_the_foreground())
        number = SIGTSTP;
    if (!number)
        return;
    target->asked_to_stop = target->stop_signal = 0;
    suffer_default_action(number);
}

static bool parse_peak(const char *line, void *kibibytes)
{
    if (strncmp(line, "VmHWM:", strlen("VmHWM:")) != 0)
        return true;
    *(long *)kibibytes = strtol(line + strlen("VmHWM:"), NULL, 10);
    return false;
}

/* The kernel's figure also covers the children that the target has reaped, and the copy of the
 * launcher that it began as. */
static int64_t peak_rss_of(const struct rusage *usage, const struct process_state *zombie)
{
    long own = LONG_MAX;
    proc_read_lines("/proc/self/status", parse_peak, &own);
    bool is_its_own = zombie->letter == 'Z' && !zombie->reaped_faults && usage->ru_maxrss / 2 > own;
    return is_its_own ? usage->ru_maxrss * 1024 : 0;
}

/* Takes the next change of its state, if there is one. Only an unreaped process can be asked about
 * its children. */
static bool take_change(const struct target *target, struct target_ending *change)
{
    enum { OPTIONS = WNOHANG | WUNTRACED | WCONTINUED };
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)target->pid, &info, OPTIONS | WEXITED | WNOWAIT) != 0 || !info.si_pid)
        return false;
    struct process_state state = {0};
    process_read_totals(target->pid, &state);
    struct rusage usage;
    if (wait4(target->pid, &change->wait_status, OPTIONS, &usage) != target->pid)
        return false;
    change->most_rss_bytes = usage.ru_maxrss * 1024;
    change->peak_rss_bytes = WIFSIGNALED(change->wait_status) ? peak_rss_of(&usage, &state) : 0;
    return true;
}

void target_wait(struct target *target)
{
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(&target->handled, &info);
        if (number > 0 && number != SIGCHLD)
            pass_on(target, &info);
        if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
            target->asked_to_stop = number == SIGCONT ? 0 : number;
        for (struct target_ending change; take_change(target, &change);) {
            int status = change.wait_status;
            target->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
            if (WIFEXITED(status) || WIFSIGNALED(status)) {
                target->ending = change;
                close(target->witness_socket);
                return;
            }
        }
        stop_likewise(target);
    }
}

int target_end_likewise(const struct target *target)
{
    end_witness(target);
    if (!WIFSIGNALED(target->ending.wait_status))
        return WEXITSTATUS(target->ending.wait_status);
    prctl(PR_SET_DUMPABLE, 0); /* The core that matters is the target's. */
    suffer_default_action(WTERMSIG(target->ending.wait_status));
    return STATUS_SIGNAL_BASE + WTERMSIG(target->ending.wait_status);
}
