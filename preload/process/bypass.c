#include "preload/process/bypass.h"

#include <string.h>
#include <sys/single_threaded.h>

#include "preload/loader/allocator.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/memory.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"

enum { MAX_PLACES = 4 };

/* A module's imports are searched only once. A call that has not been made yet still points into
 * its own module, so the places of those are kept, and looked at again. */
struct examined {
    struct examined *next;
    const struct link_map *module;
    unsigned count;
    struct {
        const char *name;
        void **place, *seen;
    } unbound[MAX_PLACES];
};

/* All under the loader's lock. The list is in the loader's order. */
static struct examined *examined, *unused, *under_examination;
static unsigned long long known_loads;

/* The last module that was there at the start. Only later ones can have RTLD_DEEPBIND. */
static const struct link_map *last_first_module;

/* Namespaces that exist at the start hold the loader's auditors, not the program's code. */
static const struct r_debug_extended *last_first_namespace;

static const struct r_debug_extended *next_namespace(const struct r_debug_extended *space)
{
    return space->base.r_version >= 2 ? space->r_next : NULL;
}

static void note_bypass(const char *path)
{
    struct rec_header *header = owner_header();
    size_t length = strlen(path), room = sizeof header->bypassed_by - 1;
    if (!header->bypassed_by[0])
        memcpy(header->bypassed_by, length > room ? path + length - room : path,
               length > room ? room : length);
}

void bypass_check_own_malloc(void)
{
    if (allocator_is_preempted() && !allocator_is_patched() && !owner_header()->unpatched[0])
        note_bypass(module_path(module_preempting("malloc")));
    for (last_first_module = module_of_massline(); last_first_module->l_next;)
        last_first_module = last_first_module->l_next;
    const void *volatile first = &_r_debug; /* It is larger than its declaration. */
    for (const struct r_debug_extended *space = first; space; space = next_namespace(space))
        last_first_namespace = space;
}

/* Returns false while the call is not bound. The loader binds a name only to a definition of
 * it: any other target was put there by the program, in a pointer that began as malloc. */
static bool judge(const struct link_map *module, const char *name, void *target)
{
    const struct link_map *provider = module_at(target);
    const Elf64_Sym *symbol = provider ? symbols_find(provider, name) : NULL;
    if (symbol && provider != module && provider->l_name[0] && provider != module_of_massline() &&
        (uintptr_t)target == provider->l_addr + symbol->st_value)
        note_bypass(module->l_name);
    return provider != module;
}

static void examine_import(const struct dl_phdr_info *module, const char *name, void **place)
{
    (void)module;
    struct examined *found = under_examination;
    if ((strcmp(name, "malloc") == 0 || strcmp(name, "calloc") == 0 ||
         strcmp(name, "realloc") == 0) &&
        !judge(found->module, name, *place) && found->count < MAX_PLACES) {
        found->unbound[found->count].name = name;
        found->unbound[found->count].place = place;
        found->unbound[found->count++].seen = *place;
    }
}

static void drop_first(struct examined **list)
{
    struct examined *first = *list;
    *list = first->next;
    first->next = unused;
    unused = first;
}

static bool examine(struct examined **list, const struct link_map *module)
{
    struct examined *fresh = unused ? unused : memory_take(sizeof *fresh);
    if (!fresh)
        return false;
    unused = fresh->next;
    *fresh = (struct examined){.module = module};
    *list = under_examination = fresh;
    bindings_visit_module(&(struct dl_phdr_info){.dlpi_addr = module->l_addr}, module->l_ld,
                          examine_import);
    return true;
}

/* The last `new_loads` modules may be new, even in the very memory of one that has gone. */
static void check_modules(unsigned long long new_loads)
{
    size_t left = 0;
    for (const struct link_map *module = last_first_module; (module = module->l_next);)
        left++;
    struct examined **at = &examined;
    for (const struct link_map *module = last_first_module; (module = module->l_next); left--) {
        while (*at && ((*at)->module != module || left <= new_loads))
            drop_first(at);
        if (!*at && !examine(at, module))
            return;
        for (unsigned i = 0; i < (*at)->count; i++)
            if (*(*at)->unbound[i].place != (*at)->unbound[i].seen)
                judge(module, (*at)->unbound[i].name,
                      (*at)->unbound[i].seen = *(*at)->unbound[i].place);
        at = &(*at)->next;
    }
    while (*at)
        drop_first(at);
}

/* Called by the loader, whose lock keeps the lists still. A namespace has a libc of its own. */
static int check_all(struct dl_phdr_info *first_module, size_t size, void *context)
{
    (void)size, (void)context;
    check_modules(first_module->dlpi_adds - known_loads);
    known_loads = first_module->dlpi_adds;
    for (const struct r_debug_extended *space = last_first_namespace;
         (space = next_namespace(space));)
        if (space->base.r_map)
            note_bypass(space->base.r_map->l_name);
    return 1;
}

void bypass_check_deep_binding(void)
{
    /* In a child, the lock may belong to a thread that the fork left behind. */
    if (last_first_module && !plan->options.pages_as_heap &&
        (owner_header()->inherited_bytes < 0 || __libc_single_threaded))
        dl_iterate_phdr(check_all, NULL);
}
