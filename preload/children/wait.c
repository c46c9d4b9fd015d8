/* wait and its kin: a child that a signal ended could not say so in its own recording. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "preload/loader/next.h"
#include "preload/store/owner.h"
#include "preload/store/relatives.h"

NEXT_FUNCTION(wait4);
NEXT_FUNCTION(waitid);

static void note_death(pid_t child, int signal_number, uint64_t peak_rss)
{
    if (owner_has_recording() || owner_state() == OWNER_FORKED)
        relatives_note_death(child, signal_number, peak_rss);
}

static pid_t wait_for(pid_t wanted, int *status, int options, struct rusage *usage)
{
    int unwanted;
    struct rusage unwanted_usage;
    status = status ? status : &unwanted;
    usage = usage ? usage : &unwanted_usage;
    pid_t child = NEXT(wait4)(wanted, status, options, usage);
    if (child > 0 && WIFSIGNALED(*status))
        note_death(child, WTERMSIG(*status), (uint64_t)usage->ru_maxrss * 1024);
    return child;
}

EXPORT pid_t wait(int *status)
{
    return wait_for(-1, status, 0, NULL);
}

EXPORT pid_t waitpid(pid_t wanted, int *status, int options)
{
    return wait_for(wanted, status, options, NULL);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    return wait_for(-1, status, options, usage);
}

EXPORT pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage)
{
    return wait_for(wanted, status, options, usage);
}

EXPORT int waitid(idtype_t kind, id_t wanted, siginfo_t *info, int options)
{
    int result = NEXT(waitid)(kind, wanted, info, options);
    if (result == 0 && info && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        note_death(info->si_pid, info->si_status, 0);
    return result;
}
