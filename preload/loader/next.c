#include "preload/loader/next.h"

#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker makes these. */
extern INTERNAL struct next_function __start_next_functions[], __stop_next_functions[];

static bool is_loaded_before(const struct link_map *module, const struct link_map *other)
{
    while (module && (module = module->l_next))
        if (module == other)
            return true;
    return false;
}

void *next_symbol(const char *name)
{
    /* After an attach, only what this library itself depends on comes next. */
    const struct link_map *libc = module_of_libc();
    bool exists = loader_has_attached_us()
                      ? symbols_first_definer(libc, name) == libc
                      : symbols_first_definer(module_of_massline()->l_next, name) != NULL;
    return exists ? dlsym(RTLD_NEXT, name) : NULL;
}

/* The loader gives a program the first definition that has the version it asks for, or none at all.
 * dlvsym finds only the former kind. dlsym finds the latter, but passes over hidden versions, such
 * as libc_malloc_debug's, and before glibc 2.36 it took the oldest. */
void *next_definition(const char *name)
{
    const char *version = symbols_version_imported(_r_debug.r_map, name);
    if (!version)
        version = symbols_version_defined(module_of_libc(), name);
    void *any = next_symbol(name), *exact = version ? dlvsym(RTLD_NEXT, name, version) : NULL;
    return !exact || (any && is_loaded_before(module_at(any), module_at(exact))) ? any : exact;
}

void *next_function_address(struct next_function *function)
{
    if (unlikely(!function->address))
        function->address = next_definition(function->name);
    return function->address;
}

void next_functions_resolve(void)
{
    for (struct next_function *at = __start_next_functions; at < __stop_next_functions; at++)
        next_function_address(at);
}
