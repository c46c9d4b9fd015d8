#include "preload/lifecycle/errand.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/run_plan.h"
#include "preload/lifecycle/environment.h"
#include "preload/store/plan.h"
#include "preload/system/kernel.h"
#include "preload/system/loader.h"
#include "preload/system/next.h"
#include "preload/system/sandbox.h"

NEXT_FUNCTION(clone);

static char command_path[PATH_MAX];

void errand_prepare(void)
{
    const char *library = own_library_path(), *slash = strrchr(library, '/');
    struct bounded_text path = bounded_start(command_path, sizeof command_path);
    if (slash) {
        bounded_add_part(&path, library, (size_t)(slash - library));
        bounded_add(&path, "/../bin/massline");
    }
}

/* Above all, no preload. */
static void keep_variables(struct errand *errand, char *const *environment)
{
    static const char *const names[ERRAND_MAX_VARIABLES - 1] = {"PATH",
                                                                "HOME",
                                                                "LANG",
                                                                "LC_ALL",
                                                                "XDG_CACHE_HOME",
                                                                "DEBUGINFOD_URLS",
                                                                "DEBUGINFOD_CACHE_PATH"};
    char **kept = errand->variables;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char *const *place = environment_find(environment, names[i]);
        if (place)
            *kept++ = *place;
    }
    if (errand->variable)
        *kept++ = errand->variable;
    *kept = NULL;
}

static int become_command(void *context)
{
    struct errand *errand = context;
    system_call(SYS_execve, command_path, errand->words, errand->variables);
    return EXIT_FAILURE;
}

/* The helper shares this memory. Returns once it has ended or called exec. */
static int start_helper(int (*function)(void *), struct errand *errand, char *stack)
{
    return NEXT(clone)(function, stack + ERRAND_STACK_SIZE, CLONE_VM | CLONE_VFORK, errand);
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
    struct errand *errand = context;
    /* Where the program ignores SIGCHLD, the status would be thrown away. */
    static const uint64_t default_action[4];
    system_call(SYS_rt_sigaction, SIGCHLD, default_action, NULL, sizeof(uint64_t));
    errand->before();
    int child = start_helper(become_command, errand, errand->stacks[1]);
    if (errand->meanwhile)
        errand->meanwhile();
    errand->status = await_helper(child);
    return 0;
}

bool errand_run(struct errand *errand, char *const *environment)
{
    uint64_t all_signals = UINT64_MAX, mask = 0;
    /* The command would inherit the sandbox. */
    if (sandbox_is_entered() ||
        system_call(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &mask, sizeof mask) != 0)
        return false;
    int saved_errno = errno;
    keep_variables(errand, environment);
    errand->words[0] = command_path;
    errand->status = -1;
    await_helper(start_helper(go_between, errand, errand->stacks[0]));
    errno = saved_errno;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return errand->status == 0;
}

static int answer_pipe[2];
static void (*answer_reader)(void);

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

bool errand_read(void *buffer, size_t size)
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

void errand_ask(struct errand *errand, void (*reader)(void))
{
    errand->variable = plan_variable();
    errand->before = open_pipe;
    errand->meanwhile = read_answer;
    answer_reader = reader;
    /* It may be setenv that is allocating, and `environ` is then in pieces. */
    errand_run(errand, initial_environment());
}
