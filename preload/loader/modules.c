#include "preload/loader/modules.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "attachment.h"
#include "preload/os/kernel.h"

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier): it points at argc. */

struct address_range own_code, loader_code;

static char program_path[PATH_MAX];
static const char *lasting_path = OWN_PROC "/exe";

void loader_start(void)
{
    own_code = module_range(&own_code);
    loader_code = module_range((const void *)_r_debug.r_brk);
    /* With no AT_BASE, the loader was run as the program, and the kernel knows only that.
     * Emulators answer for the program only under the name "self". */
    if (getauxval(AT_BASE) &&
        system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program_path, PATH_MAX - 1) > 0)
        return;
    const char *name = (const char *)getauxval(AT_EXECFN);
    lasting_path = strncpy(program_path, name ? name : "", PATH_MAX - 1);
}

const struct link_map *module_at(const void *address)
{
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

const struct link_map *module_of_massline(void)
{
    return module_at(&own_code);
}

const struct link_map *module_of_libc(void)
{
    return module_at(gnu_get_libc_version());
}

struct address_range module_range(const void *address)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return (struct address_range){0};
    return (struct address_range){(uintptr_t)object.dlfo_map_start,
                                  round_up((uintptr_t)object.dlfo_map_end, page_size)};
}

const struct link_map *module_preempting(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    Dl_info info;
    const Elf64_Sym *symbol = NULL;
    if (!address || range_holds(own_code, (uintptr_t)address))
        return NULL;
    /* A program that is not position-independent has a stub for a function whose address it takes.
     */
    bool is_definition = dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
                         symbol->st_shndx != SHN_UNDEF;
    return is_definition ? module_at(address) : NULL;
}

const char *module_path(const struct link_map *map)
{
    return map->l_name[0] ? map->l_name : program_path;
}

const char *program_file(void)
{
    return lasting_path;
}

char **initial_arguments(void)
{
    return (char **)__libc_stack_end + 1;
}

char **initial_environment(void)
{
    char **list = initial_arguments();
    while (*list++)
        continue;
    return list;
}

/* The answer is kept from the constructor's question, since the name is then changed. */
bool loader_has_attached_us(void)
{
    static bool is_attached;
    const struct link_map *self = is_attached ? NULL : module_of_massline();
    if (self &&
        strncmp(self->l_name, ATTACHED_LIBRARY_PREFIX, strlen(ATTACHED_LIBRARY_PREFIX)) == 0)
        is_attached = true;
    return is_attached;
}
