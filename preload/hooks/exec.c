/* exec and posix_spawn: keeps the preload from programs that should not or cannot have it.
 * These may run after vfork, or on a fiber's small stack, and change nothing of a parent's. */
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/elf_inspect.h"
#include "preload/lifecycle/environment.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"
#include "preload/system/guest.h"
#include "preload/system/kernel.h"
#include "preload/system/next.h"
#include "preload/system/sandbox.h"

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
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* `*` and `?` are wildcards, and a comma ends the pattern. */
static bool matches(const char *pattern, const char *text)
{
    const char *star = NULL, *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            retry = text;
        } else if (*pattern != ',' && (*pattern == '?' || *pattern == *text)) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++retry;
        } else {
            return false;
        }
    }
    pattern += strspn(pattern, "*");
    return !*pattern || *pattern == ',';
}

static bool is_listed(const struct option_list *lists, const char *text)
{
    for (size_t i = 0; i < lists->count; i++)
        for (const char *pattern = lists->items[i]; pattern; pattern = strchr(pattern, ','))
            if (matches(pattern += *pattern == ',', text))
                return true;
    return false;
}

static bool is_skipped(const struct launch *launch, const char *path, bool is_root)
{
    const struct run_options *options = &plan->options;
    if (options->trace_children == CHILDREN_NO && !is_root)
        return true;
    const char *name = strrchr(path, '/');
    if (is_listed(&options->trace_children_skip, path) ||
        (name && is_listed(&options->trace_children_skip, name + 1)))
        return true;
    for (char *const *word = launch->arguments; word && *word && word[1]; word++)
        if (is_listed(&options->trace_children_skip_by_arg, word[1]))
            return true;
    return false;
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
        return (launch->way == SPAWN_BY_PATH ? NEXT(posix_spawn) : NEXT(posix_spawnp))(
            launch->child, launch->program, launch->actions, launch->attributes, launch->arguments,
            environment);
    }
}

/* Too large for the stack. */
struct scratch {
    char path[PATH_MAX];
    char *environment[]; /* A copy, followed by room for its LD_PRELOAD. */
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
    return guest_map_scratch(sizeof(struct scratch) +
                             (count_entries(environment) + 1) * sizeof(char *) +
                             (preload ? strlen(*preload) + 1 : 0));
}

static char **without_preload(char *const *environment, struct scratch *scratch)
{
    environment_copy_clean(environment, scratch->environment,
                           (char *)(scratch->environment + count_entries(environment) + 1));
    return scratch->environment;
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

static bool is_out_of_reach(const char *path, int use)
{
    long result = system_call(SYS_faccessat, AT_FDCWD, path, use);
    return result != 0 && result != -FORBIDDEN;
}

static enum treatment choose_treatment(const struct launch *launch, const char *path, bool is_root)
{
    if (is_skipped(launch, path, is_root))
        return SKIP;
    if (system_call(SYS_faccessat, AT_FDCWD, path, X_OK) == -ENOENT)
        return MISSING;
    if (!environment_has_preload(launch->environment))
        return PASS_THROUGH;
    /* chroot or setuid may have put these out of reach. */
    if (!sandbox_allows_starting() || is_out_of_reach(own_library_path(), R_OK) ||
        is_out_of_reach(plan->recording_dir, W_OK))
        return KEEP_OUT;
    enum program_obstacle obstacle = program_inspect(path);
    return obstacle == PROGRAM_FINE ? FOLLOW : obstacle == PROGRAM_STATIC ? PASS_THROUGH : KEEP_OUT;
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
    }
    bool runs_clean = (treatment == SKIP || treatment == KEEP_OUT) &&
                      environment_has_preload(launch->environment);
    int result = call_real(launch, runs_clean ? without_preload(launch->environment, scratch)
                                              : launch->environment);
    if (is_own_process)
        header->exec = REC_NO_EXEC;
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
    guest_drop_scratch(scratch);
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

#define SPAWN(name, way)                                                                           \
    EXPORT int name(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,  \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[])                                                     \
    {                                                                                              \
        return launch_program(&(struct launch){way, program, arguments, environment,               \
                                               .child = child, .actions = actions,                 \
                                               .attributes = attributes});                         \
    }

SPAWN(posix_spawn, SPAWN_BY_PATH)
SPAWN(posix_spawnp, SPAWN_BY_SEARCH)
