#include "preload/process/bypass.h"

#include <string.h>
#include <sys/single_threaded.h>

#include "preload/hooks/allocator.h"
#include "preload/hooks/linkage.h"
#include "preload/unwind/modules.h"

/* Those that came with the program cannot be deeply bound. */
static size_t first_modules;

/* Those that are there at the start are the loader's auditors. */
static const struct r_debug_extended *last_first_namespace;

static const struct r_debug_extended *next_namespace(const struct r_debug_extended *space)
{
    return space->base.r_version >= 2 ? space->r_next : NULL;
}

static void note_bypass(const char *path)
{
    char *noted = recorder.header->bypassed_by;
    size_t length = strlen(path), room = sizeof recorder.header->bypassed_by - 1;
    if (!noted[0])
        memcpy(noted, length > room ? path + length - room : path, length > room ? room : length);
}

void bypass_check_own_malloc(void)
{
    if (allocator_is_preempted())
        note_bypass(module_path(module_preempting("malloc")));
    first_modules = linkage_visit_imports(SIZE_MAX, NULL);
    const void *volatile first = &_r_debug; /* It is larger than its declaration. */
    for (const struct r_debug_extended *space = first; space; space = next_namespace(space))
        last_first_namespace = space;
}

static void check_import(const struct dl_phdr_info *module, const char *name, void **place)
{
    if (strcmp(name, "malloc") != 0 && strcmp(name, "calloc") != 0 && strcmp(name, "realloc") != 0)
        return;
    /* A call that has not been made yet still points into its own module. */
    const struct link_map *provider = module_at(*place);
    if (provider && provider != module_at(place) && provider->l_name[0] &&
        !range_holds(recorder.own_code, (uintptr_t)*place))
        note_bypass(module->dlpi_name);
}

/* Called by the loader, whose lock keeps the lists still. A namespace has a libc of its own. */
static int check_namespaces(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    for (const struct r_debug_extended *space = last_first_namespace;
         (space = next_namespace(space));)
        if (space->base.r_map)
            note_bypass(space->base.r_map->l_name);
    return 1;
}

void bypass_check_deep_binding(void)
{
    /* In a child, the lock may belong to a thread that the fork left behind. */
    if (recorder.pages_as_heap || (recorder.first_own_row && !__libc_single_threaded))
        return;
    linkage_visit_imports(first_modules, check_import);
    dl_iterate_phdr(check_namespaces, NULL);
}
