#include "preload/process/environment.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/loader/modules.h"
#include "preload/os/memory.h"
#include "preload/store/plan.h"

static char **skip_list(char **list)
{
    while (*list++)
        continue;
    return list;
}

static char real_library_path[PATH_MAX];

const char *own_library_path(void)
{
    return real_library_path[0] ? real_library_path : module_of_massline()->l_name;
}

static bool is_own_entry(const char *entry, size_t length)
{
    const char *path = module_of_massline()->l_name, *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    size_t name_length = strlen(name);
    if (length < name_length || memcmp(entry + length - name_length, name, name_length) != 0)
        return false;
    return length == name_length || entry[length - name_length - 1] == '/';
}

/* Finds the next entry of a value of LD_PRELOAD. Returns its length, which is 0 at the end. */
static size_t next_entry(const char **at)
{
    size_t length = 0;
    while (**at == ':' || **at == ' ')
        ++*at;
    while ((*at)[length] && (*at)[length] != ':' && (*at)[length] != ' ')
        length++;
    return length;
}

/* Returns the place of this library's entry, or NULL. */
static const char *find_own_entry(const char *value, size_t *length)
{
    for (; value && (*length = next_entry(&value)) > 0; value += *length)
        if (is_own_entry(value, *length))
            return value;
    return NULL;
}

static bool is_variable(const char *entry, const char *name_and_sign)
{
    return entry && strncmp(entry, name_and_sign, strlen(name_and_sign)) == 0;
}

const char *environment_preloads(char *const *environment)
{
    const char *value = NULL;
    for (; environment && *environment; environment++)
        if (is_variable(*environment, "LD_PRELOAD="))
            value = *environment + strlen("LD_PRELOAD=");
    return value;
}

bool environment_has_preload(char *const *environment)
{
    size_t length;
    return find_own_entry(environment_preloads(environment), &length) != NULL;
}

bool environment_leads_with_preload(char *const *environment)
{
    const char *value = environment_preloads(environment);
    size_t length = value ? next_entry(&value) : 0;
    return length > 0 && is_own_entry(value, length);
}

bool environment_is_injected(char *const *place)
{
    return is_variable(place[0], INJECTED_PLAN_VARIABLE "=") ||
           (is_variable(place[0], "LD_PRELOAD=") &&
            is_variable(place[1], INJECTED_PLAN_VARIABLE "="));
}

/* The launcher puts the library that --allocator names just after this one. */
static bool copy_other_preloads(const char *entry, char *copy)
{
    bool drops_next = false;
    size_t prefix = strlen("LD_PRELOAD="), length;
    char *out = (char *)memmove(copy, entry, prefix) + prefix;
    for (const char *at = entry + prefix; (length = next_entry(&at)) > 0; at += length) {
        bool is_own = is_own_entry(at, length);
        if (!is_own && !drops_next) {
            if (out > copy + prefix)
                *out++ = ':';
            out = (char *)memmove(out, at, length) + length;
        }
        drops_next = is_own && plan->options.allocator && plan->launcher_pid;
    }
    *out = '\0';
    return out > copy + prefix;
}

void environment_copy_clean(char *const *environment, char **copy, char *preload)
{
    char *const *preload_place = environment_find(environment, "LD_PRELOAD");
    char *const *plan_place = environment_find(environment, RUN_PLAN_VARIABLE);
    for (; *environment; environment++) {
        if (environment_is_injected(environment))
            continue;
        if (environment == preload_place && copy_other_preloads(*environment, preload))
            *copy++ = preload;
        else if (environment != preload_place && environment != plan_place)
            *copy++ = *environment;
    }
    *copy = NULL;
}

bool environment_clean_in_place(char **environment)
{
    if (!environment_has_preload(environment))
        return false;
    environment_copy_clean(environment, environment, *environment_find(environment, "LD_PRELOAD"));
    return true;
}

void environment_find_library(void)
{
    if (!realpath(module_of_massline()->l_name, real_library_path))
        real_library_path[0] = '\0';
}

void environment_pin_preload(void)
{
    const char *library = own_library_path();
    char **place = (char **)environment_find(environ, "LD_PRELOAD");
    size_t length;
    const char *own = find_own_entry(environment_value(environ, "LD_PRELOAD"), &length);
    if (!own || own[0] == '/' || !memchr(own, '/', length) || strpbrk(library, ": ") ||
        !is_own_entry(library, strlen(library)))
        return;
    char *entry = memory_take(strlen(*place) + strlen(library) + 1);
    if (!entry)
        return;
    stpcpy(stpcpy(mempcpy(entry, *place, (size_t)(own - *place)), library), own + length);
    *place = entry;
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
