#include "preload/process/environment.h"

#include <elf.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "preload/base/memory.h"
#include "preload/hooks/allocator.h"

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier): it points at argc. */

static char **skip_list(char **list)
{
    while (*list++)
        continue;
    return list;
}

char **initial_arguments(void)
{
    return (char **)__libc_stack_end + 1;
}

char **initial_environment(void)
{
    return skip_list(initial_arguments());
}

const char *own_library_path(void)
{
    return module_at(&recorder)->l_name;
}

static bool is_own_entry(const char *entry, size_t length)
{
    const char *path = own_library_path(), *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    size_t name_length = strlen(name);
    if (length < name_length || memcmp(entry + length - name_length, name, name_length) != 0)
        return false;
    return length == name_length || entry[length - name_length - 1] == '/';
}

/* The launcher puts the library that --allocator names just after this one. */
static bool copy_other_preloads(const char *entry, char *copy)
{
    bool drops_next = false;
    size_t prefix = strlen("LD_PRELOAD=");
    char *out = (char *)memmove(copy, entry, prefix) + prefix;
    for (const char *at = entry + prefix; *(at += strspn(at, ": "));) {
        size_t length = strcspn(at, ": ");
        bool is_own = is_own_entry(at, length);
        if (!is_own && !drops_next) {
            if (out > copy + prefix)
                *out++ = ':';
            out = (char *)memmove(out, at, length) + length;
        }
        drops_next = is_own && recorder.plan->options.allocator && recorder.plan->launcher_pid;
        at += length;
    }
    *out = '\0';
    return out > copy + prefix;
}

void environment_copy_clean(char *const *environment, char **copy, char *preload)
{
    char *const *preload_place = environment_find(environment, "LD_PRELOAD");
    char *const *plan_place = environment_find(environment, RUN_PLAN_VARIABLE);
    for (; *environment; environment++) {
        if (environment == preload_place && copy_other_preloads(*environment, preload))
            *copy++ = preload;
        else if (environment != preload_place && environment != plan_place)
            *copy++ = *environment;
    }
    *copy = NULL;
}

void environment_put(char *entry, const char *name)
{
    char **place = (char **)environment_find(environ, name);
    if (place) {
        *place = entry;
        return;
    }
    size_t count = environ ? (size_t)(skip_list(environ) - environ) - 1 : 0;
    /* Some programs look for the auxiliary vector just past the environment. */
    const Elf64_auxv_t *auxiliary = (const void *)skip_list(initial_environment());
    size_t auxiliary_size = sizeof *auxiliary;
    for (const Elf64_auxv_t *at = auxiliary; at->a_type != AT_NULL; at++)
        auxiliary_size += sizeof *at;
    char **list = memory_take((count + 2) * sizeof *list + auxiliary_size);
    if (!list)
        return;
    if (count)
        memcpy(list, environ, count * sizeof *list);
    list[count] = entry;
    memcpy(list + count + 2, auxiliary, auxiliary_size);
    environ = list;
}
