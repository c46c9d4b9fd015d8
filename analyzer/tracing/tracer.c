#include "analyzer/tracing/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/proc/remote.h"
#include "analyzer/tracing/tracee.h"
#include "common/system_call.h"

enum { GRACE_NS = 50000000 };

static const uint64_t LONGEST_WAIT_NS = 5000000000;

/* This process's end of a pipe, by which a child that stays gives its status. */
static int status_pipe = -1;

pid_t tracer_start(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    sigset_t all, before;
    sigfillset(&all);
    fflush(NULL);
    sigprocmask(SIG_BLOCK, &all, &before);
    pid_t parent = getpid(), child = fork();
    status_pipe = ends[child == 0];
    close(ends[child != 0]);
    if (child != 0) {
        if (child < 0)
            close(status_pipe);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return child;
    }
    setsid();
    signal(SIGTERM, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(0);
    return 0;
}

static sigset_t termination(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    return signals;
}

void tracer_may_die(void)
{
    sigset_t signals = termination();
    if (!tracees_need_following())
        sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

/* It keeps no pipe, lock or folder, so that nobody waits for it. */
static void follow_in_background(unsigned char status)
{
    sigset_t signals = termination();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, 0);
    sigtimedwait(&signals, NULL, &(struct timespec){0}); /* That of a parent's death. */
    prctl(PR_SET_NAME, BACKGROUND_TRACER_NAME);
    int results = chdir("/");
    if (status_pipe > 0)
        close_range(0, (unsigned)status_pipe - 1, 0);
    close_range((unsigned)status_pipe + 1, ~0U, 0);
    results |= (int)write(status_pipe, &status, 1);
    (void)results; /* The calls are finished whoever listens. */
    if (tracees_follow(WHILE_ANY_IS_LEFT, signalfd(-1, &signals, SFD_CLOEXEC), UINT64_MAX))
        tracees_abandon();
}

void tracer_exit(int status, bool awaits_timeouts)
{
    uint64_t now_ns = monotonic_ns(),
             last_ns = awaits_timeouts ? tracees_last_deadline_ns(now_ns + LONGEST_WAIT_NS) : 0,
             until_ns = awaits_timeouts ? (last_ns > now_ns ? last_ns : now_ns) + GRACE_NS : 0;
    if (tracees_follow(WHILE_ANY_IS_LEFT, -1, until_ns))
        follow_in_background((unsigned char)status);
    _exit(status);
}

int tracer_wait(pid_t child)
{
    unsigned char early_status;
    int status;
    bool stays = TEMP_FAILURE_RETRY(read(status_pipe, &early_status, 1)) == 1;
    close(status_pipe);
    if (stays)
        return early_status;
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFEXITED(status)
               ? WEXITSTATUS(status)
               : -1;
}
