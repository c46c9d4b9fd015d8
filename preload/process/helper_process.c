#include "preload/process/helper_process.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/run_plan.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/os/kernel.h"
#include "preload/os/seccomp.h"
#include "preload/process/environment.h"
#include "preload/store/plan.h"

NEXT_FUNCTION(clone);

static char command_path[PATH_MAX];

void helper_prepare(void)
{
    const char *library = own_library_path(), *slash = strrchr(library, '/');
    struct bounded_text path = bounded_start(command_path, sizeof command_path);
    if (slash) {
        bounded_add_part(&path, library, (size_t)(slash - library));
        bounded_add(&path, "/../bin/massline");
    }
}

/* The command gets only these variables. Above all it gets no LD_PRELOAD, or it would be profiled
 * too. */
static void keep_variables(struct helper *helper, char *const *environment)
{
    static const char *const names[HELPER_MAX_VARIABLES - 1] = {"PATH",
                                                                "HOME",
                                                                "LANG",
                                                                "LC_ALL",
                                                                "XDG_CACHE_HOME",
                                                                "DEBUGINFOD_URLS",
                                                                "DEBUGINFOD_CACHE_PATH"};
    char **kept = helper->variables;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *const *place = environment_find(environment, names[i]);
        if (place)
            *kept++ = *place;
    }
    if (helper->variable)
        *kept++ = helper->variable;
    *kept = NULL;
}

static int become_command(void *context)
{
    struct helper *helper = context;
    system_call(SYS_execve, command_path, helper->words, helper->variables);
    return EXIT_FAILURE;
}

/* The helper shares this memory. Returns once it has ended or called exec. */
static int start_helper(int (*function)(void *), struct helper *helper, char *stack)
{
    return NEXT(clone)(function, stack + HELPER_STACK_SIZE, CLONE_VM | CLONE_VFORK, helper);
}

/* Returns the wait status, or -1. */
static int await_helper(int child)
{
    int status = -1;
    while (child > 0 && system_call(SYS_wait4, child, &status, __WALL) == -EINTR)
        continue;
    return status;
}

/* exec would make the command signal its parent, so that parent is a go-between that never execs
 * and signals no one. */
static int go_between(void *context)
{
    struct helper *helper = context;
    /* Where the program ignores SIGCHLD, the status would be thrown away. */
    static const uint64_t default_action[4];
    system_call(SYS_rt_sigaction, SIGCHLD, default_action, NULL, sizeof(uint64_t));
    helper->before();
    int child = start_helper(become_command, helper, helper->stacks[1]);
    if (helper->meanwhile)
        helper->meanwhile();
    helper->status = await_helper(child);
    return 0;
}

bool helper_run(struct helper *helper, char *const *environment)
{
    uint64_t all_signals = UINT64_MAX, mask = 0;
    /* The command would inherit the sandbox. */
    if (sandbox_is_entered() ||
        system_call(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &mask, sizeof mask) != 0)
        return false;
    int saved_errno = errno;
    keep_variables(helper, environment);
    helper->words[0] = command_path;
    helper->status = -1;
    await_helper(start_helper(go_between, helper, helper->stacks[0]));
    errno = saved_errno;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return helper->status == 0;
}

static _Thread_local int answer_pipe[2];
static _Thread_local void (*answer_reader)(void);

/* The program may have used up its descriptors, and its stderr is not the command's to write to. */
static void open_pipe(void)
{
    system_call(SYS_close_range, 0, ~0U);
    for (int file = STDIN_FILENO; file <= STDERR_FILENO; file++) {
        system_call(SYS_close, file);
        system_call(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
    }
    if (system_call(SYS_pipe2, answer_pipe, O_CLOEXEC) != 0)
        answer_pipe[0] = answer_pipe[1] = -1;
    system_call(SYS_dup3, answer_pipe[1], STDOUT_FILENO, 0);
    system_call(SYS_close, answer_pipe[1]);
}

bool helper_read(void *buffer, size_t size)
{
    for (long count; size > 0; size -= (size_t)count, buffer = (char *)buffer + count)
        if ((count = system_call(SYS_read, answer_pipe[0], buffer, size)) <= 0)
            return false;
    return true;
}

static void read_answer(void)
{
    system_call(SYS_close, STDOUT_FILENO);
    answer_reader();
    system_call(SYS_close, answer_pipe[0]);
}

void helper_ask(struct helper *helper, void (*reader)(void))
{
    helper->variable = plan_variable();
    helper->before = open_pipe;
    helper->meanwhile = read_answer;
    answer_reader = reader;
    /* It may be setenv that is allocating, and `environ` is then in pieces. */
    helper_run(helper, initial_environment());
}
