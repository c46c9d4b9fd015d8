/* exec and posix_spawn: keeps the preload from programs that should not or cannot have it, and
 * injects it into those that would lose it. These may run after vfork, or on a fiber's small stack,
 * and change nothing of a parent's. */

#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/elf_inspect.h"
#include "preload/children/follow.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/os/kernel.h"
#include "preload/os/vfork_child.h"
#include "preload/process/environment.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"

NEXT_FUNCTION(execve);
NEXT_FUNCTION(execvpe);
NEXT_FUNCTION(execveat);
NEXT_FUNCTION(posix_spawn);
NEXT_FUNCTION(posix_spawnp);

enum way { BY_PATH, BY_SEARCH, BY_DESCRIPTOR, SPAWN_BY_PATH, SPAWN_BY_SEARCH };

struct launch {
    enum way way;
    const char *program;
    char *const *arguments;
    char *const *environment;
    int descriptor, flags;
    pid_t *child;
    bool gives_descriptor; /* In `child`. */
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static void *real_pidfd_spawn, *real_pidfd_spawnp;

static __typeof__(posix_spawn) *real_spawn(const struct launch *launch)
{
    bool searches = launch->way == SPAWN_BY_SEARCH;
    if (launch->gives_descriptor)
        return (__typeof__(posix_spawn) *)(searches ? real_pidfd_spawnp : real_pidfd_spawn);
    return searches ? NEXT(posix_spawnp) : NEXT(posix_spawn);
}

static int call_real(const struct launch *launch, char *const *environment)
{
    switch (launch->way) {
    case BY_PATH:
        return NEXT(execve)(launch->program, launch->arguments, environment);
    case BY_SEARCH:
        return NEXT(execvpe)(launch->program, launch->arguments, environment);
    case BY_DESCRIPTOR:
        return NEXT(execveat)(launch->descriptor, launch->program, launch->arguments, environment,
                              launch->flags);
    default:
        return real_spawn(launch)(launch->child, launch->program, launch->actions,
                                  launch->attributes, launch->arguments, environment);
    }
}

/* Too large for the stack. */
struct scratch {
    char path[PATH_MAX];
    char *environment[]; /* A copy, followed by room for its new entries. */
};

static size_t count_entries(char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static struct scratch *map_scratch(char *const *environment)
{
    char *const *preload = environment_find(environment, "LD_PRELOAD");
    return vfork_child_map_scratch(sizeof(struct scratch) +
                                   (count_entries(environment) + 3) * sizeof(char *) +
                                   (preload ? strlen(*preload) + 1 : 0) + inject_size(environment));
}

static char **without_preload(char *const *environment, struct scratch *scratch)
{
    environment_copy_clean(environment, scratch->environment,
                           (char *)(scratch->environment + count_entries(environment) + 1));
    return scratch->environment;
}

static char **with_injection(char *const *environment, struct scratch *scratch)
{
    size_t count = count_entries(environment);
    char **list = scratch->environment;
    for (size_t i = 0; i < count; i++)
        list[i] = environment[i];
    struct injection injection = inject_make(environment, (char *)(list + count + 3));
    list[count] = injection.preload;
    list[count + 1] = injection.plan;
    return list;
}

static const char *locate(const struct launch *launch, char path[PATH_MAX])
{
    if (launch->way == BY_DESCRIPTOR && launch->program[0] != '/' &&
        launch->descriptor != AT_FDCWD) {
        struct bounded_text text = bounded_start(path, PATH_MAX);
        bounded_add(&text, OWN_PROC "/fd/");
        bounded_add_integer(&text, launch->descriptor);
        bounded_add(&text, launch->program[0] ? "/" : "");
        bounded_add(&text, launch->program);
        return path;
    }
    bool searches = launch->way == BY_SEARCH || launch->way == SPAWN_BY_SEARCH;
    return searches && program_find(launch->program, environment_value(environ, "PATH"), path) == 0
               ? path
               : launch->program;
}

enum treatment {
    FOLLOW,
    SKIP,
    PASS_THROUGH, /* It cannot load the library, but the programs that it runs may. */
    KEEP_OUT,     /* The preload would stop it, or make the loader complain. */
    MISSING,      /* As when a shell tries each folder of PATH in turn. */
};

static enum treatment choose_treatment(const struct launch *launch, const char *path, bool is_root)
{
    if ((plan->options.trace_children == CHILDREN_NO && !is_root) ||
        follow_skips(path, launch->arguments))
        return SKIP;
    if (system_call(SYS_faccessat, AT_FDCWD, path, X_OK) == -ENOENT)
        return MISSING;
    if (!inject_library_can_start())
        return KEEP_OUT;
    enum program_obstacle obstacle = program_inspect(path);
    return obstacle == PROGRAM_FINE ? FOLLOW : obstacle == PROGRAM_STATIC ? PASS_THROUGH : KEEP_OUT;
}

static int call_treated(const struct launch *launch, enum treatment treatment,
                        struct scratch *scratch)
{
    char *const *given = launch->environment;
    if ((treatment == SKIP || treatment == KEEP_OUT) && environment_has_preload(given))
        return call_real(launch, without_preload(given, scratch));
    if (treatment != FOLLOW || !inject_is_needed(given))
        return call_real(launch, given);
    int result = call_real(launch, with_injection(given, scratch));
    if ((result < 0 ? errno : result) != E2BIG)
        return result;
    relatives_count_lost(
        1); /* The injected variables may be what made the environment too large. */
    result = call_real(launch, given);
    if (result != 0)
        relatives_count_lost(-1);
    return result;
}

static int launch_with(const struct launch *launch, struct scratch *scratch)
{
    /* A child that has not yet allocated has no recording, and is not to be given one now. */
    bool is_own_process = launch->way < SPAWN_BY_PATH && owner_is_caller();
    bool is_root = is_own_process && owner_is_first_process();
    const char *path = locate(launch, scratch->path);
    enum treatment treatment = choose_treatment(launch, path, is_root);
    bool is_lost = !is_root && (treatment == PASS_THROUGH || treatment == KEEP_OUT);
    if (is_lost)
        relatives_count_lost(1);
    struct rec_header *header = owner_header();
    if (is_own_process) {
        struct bounded_text noted = bounded_start(header->exec_path, sizeof header->exec_path);
        bounded_add(&noted, path);
        header->exec = treatment == SKIP || is_lost ? REC_EXEC_SKIPPED : REC_EXEC_FOLLOWED;
        relatives_end_small_heap(true);
    }
    int result = call_treated(launch, treatment, scratch);
    if (is_own_process) {
        header->exec = REC_NO_EXEC;
        relatives_end_small_heap(false);
    }
    if (is_lost && result != 0)
        relatives_count_lost(-1);
    return result;
}

static int launch_program(const struct launch *launch)
{
    bool is_in_run = owner_has_recording() || owner_state() == OWNER_FORKED;
    struct scratch *scratch =
        is_in_run && launch->program ? map_scratch(launch->environment) : NULL;
    if (!scratch)
        return call_real(launch, launch->environment);
    int result = launch_with(launch, scratch);
    vfork_child_drop_scratch(scratch);
    return result;
}

static int exec(enum way way, const char *program, char *const *arguments, char *const *environment)
{
    return launch_program(&(struct launch){
        .way = way, .program = program, .arguments = arguments, .environment = environment});
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return exec(BY_PATH, path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    return exec(BY_PATH, path, arguments, environ);
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return exec(BY_SEARCH, name, arguments, environment);
}

EXPORT int execvp(const char *name, char *const arguments[])
{
    return exec(BY_SEARCH, name, arguments, environ);
}

static int exec_list(enum way way, const char *program, const char *first, va_list list,
                     bool has_environment)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, list);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char **arguments = alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(list, char *);
    return exec(way, program, arguments, has_environment ? va_arg(list, char **) : environ);
}

#define EXEC_LIST(name, way, has_environment)                                                      \
    EXPORT int name(const char *program, const char *first, ...)                                   \
    {                                                                                              \
        va_list list;                                                                              \
        va_start(list, first);                                                                     \
        int result = exec_list(way, program, first, list, has_environment);                        \
        va_end(list);                                                                              \
        return result;                                                                             \
    }

EXEC_LIST(execl, BY_PATH, false)
EXEC_LIST(execle, BY_PATH, true)
EXEC_LIST(execlp, BY_SEARCH, false)

EXPORT int execveat(int folder, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    return launch_program(&(struct launch){BY_DESCRIPTOR, path, arguments, environment,
                                           .descriptor = folder, .flags = flags});
}

EXPORT int fexecve(int file, char *const arguments[], char *const environment[])
{
    if (file < 0) {
        errno = EINVAL;
        return -1;
    }
    return launch_program(&(struct launch){BY_DESCRIPTOR, "", arguments, environment,
                                           .descriptor = file, .flags = AT_EMPTY_PATH});
}

#define SPAWN(linkage, name, way, is_pidfd)                                                        \
    linkage int name(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions, \
                     const posix_spawnattr_t *attributes, char *const arguments[],                 \
                     char *const environment[])                                                    \
    {                                                                                              \
        return launch_program(&(struct launch){way, program, arguments, environment,               \
                                               .child = child, .gives_descriptor = (is_pidfd),     \
                                               .actions = actions, .attributes = attributes});     \
    }

SPAWN(EXPORT, posix_spawn, SPAWN_BY_PATH, false)
SPAWN(EXPORT, posix_spawnp, SPAWN_BY_SEARCH, false)
SPAWN(static, hook_pidfd_spawn, SPAWN_BY_PATH, true)
SPAWN(static, hook_pidfd_spawnp, SPAWN_BY_SEARCH, true)

void exec_calls_rebind(void)
{
    static const struct rebinding calls[] = {
        {"pidfd_spawn", (void *)hook_pidfd_spawn, &real_pidfd_spawn},
        {"pidfd_spawnp", (void *)hook_pidfd_spawnp, &real_pidfd_spawnp},
        {0}};
    bindings_rebind(module_of_libc(), calls);
}
