/* system and popen. libc starts their shell past the exec hooks, with `environ` as it is. Where
 * that lacks the library, the shell is told to become a second one that has it, and that one first
 * puts its variables back as they were. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/children/follow.h"
#include "preload/loader/next.h"
#include "preload/os/vfork_child.h"
#include "preload/process/environment.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"

#define SHELL "/bin/sh"

/* The kernel's limit; how much a quote grows when it is quoted; room for the fixed words. */
enum { LONGEST_ARGUMENT = 128 << 10, GROWTH = 4, FIXED_BYTES = 128 };

NEXT_FUNCTION(system);
NEXT_FUNCTION(popen);

static char *put_quoted(char *out, const char *word)
{
    *out++ = '\'';
    for (; *word; word++)
        out = *word == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, word, 1);
    return stpcpy(out, "'");
}

static void write_inner(char *out, const char *command)
{
    const char *given = environment_preloads(environ);
    out = stpcpy(out, "unset " INJECTED_PLAN_VARIABLE " LD_PRELOAD; ");
    if (given)
        out = stpcpy(put_quoted(stpcpy(out, "export LD_PRELOAD="), given), "; ");
    stpcpy(out, command);
}

/* Returns mapped scratch memory with the new command at its start, or NULL. */
static char *write_outer(const char *command)
{
    size_t injection_size = inject_size(environ);
    size_t inner_size = FIXED_BYTES + GROWTH * injection_size + strlen(command);
    size_t outer_size = FIXED_BYTES + GROWTH * (injection_size + inner_size);
    char *outer = vfork_child_map_scratch(outer_size + inner_size + injection_size);
    if (!outer)
        return NULL;
    char *inner = outer + outer_size;
    struct injection injection = inject_make(environ, inner + inner_size);
    write_inner(inner, command);
    char *out = put_quoted(stpcpy(outer, "export "), injection.preload);
    out = put_quoted(stpcpy(out, " "), injection.plan);
    out = stpcpy(put_quoted(stpcpy(out, "; exec " SHELL " -c "), inner), " sh");
    if (out - outer < LONGEST_ARGUMENT)
        return outer;
    vfork_child_drop_scratch(outer);
    return NULL;
}

/* NULL if the command is to run as it is. */
static char *with_injection(const char *command)
{
    if (!command || !(owner_has_recording() || owner_state() == OWNER_FORKED) ||
        plan->options.trace_children == CHILDREN_NO || !inject_is_needed(environ) ||
        follow_skips(SHELL, (char *const[]){"sh", "-c", (char *)command, NULL}))
        return NULL;
    char *outer = inject_library_can_start() ? write_outer(command) : NULL;
    if (!outer)
        relatives_count_lost(1);
    return outer;
}

EXPORT int system(const char *command)
{
    char *outer = with_injection(command);
    int status = NEXT(system)(outer ? outer : command);
    if (outer)
        vfork_child_drop_scratch(outer);
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    char *outer = with_injection(command);
    FILE *stream = NEXT(popen)(outer ? outer : command, mode);
    if (outer)
        vfork_child_drop_scratch(outer);
    return stream;
}
