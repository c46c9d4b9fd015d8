#include "preload/loader/allocator.h"

#include <string.h>

#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/loader/symbols.h"
#include "preload/os/kernel.h"

enum { BOOTSTRAP_SIZE = 128 << 10, BOOTSTRAP_ALIGNMENT = 16 };

extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier): glibc's, and sbrk(0) has no lock. */

alignas(BOOTSTRAP_ALIGNMENT) static char bootstrap_arena[BOOTSTRAP_SIZE];
static struct allocator resolved;
static const struct link_map *module;
static bool is_glibc, is_preempted;
static _Thread_local bool is_bootstrapping, is_locked_by_this_thread;
static _Atomic bool has_started, has_met_rival;
static uintptr_t first_break;
static int (*mallctl)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

static const struct patch_plan no_patches, *patches = &no_patches;
static void *(*find_original)(const char *name);

void allocator_note_patches(const struct patch_plan *laid, void *(*original)(const char *name))
{
    find_original = original;
    patches = laid;
}

void *allocator_unpatched(const char *name)
{
    return patches->count ? find_original(name) : NULL;
}

bool allocator_is_patched(void)
{
    return patches->count > 0;
}

/* True if some patches lead into another allocator than the main one. */
static bool patches_have_rival(void)
{
    for (uint32_t i = 0; i < patches->count; i++)
        if (!patches->patches[i].is_main)
            return true;
    return false;
}

struct address_range bootstrap_range(void)
{
    return (struct address_range){(uintptr_t)bootstrap_arena,
                                  (uintptr_t)bootstrap_arena + BOOTSTRAP_SIZE};
}

bool is_bootstrap_block(const void *block)
{
    return range_holds(bootstrap_range(), (uintptr_t)block);
}

/* A wrapper that comes before us, and is not patched, may hand a block to any function of the
 * allocator. So that must be a real block. */
static bool uses_arena(void)
{
    for (uint32_t i = 0; is_bootstrapping && is_preempted && i < patches->count; i++)
        if (strcmp(patches->patches[i].name, "malloc") == 0)
            return true;
    return is_bootstrapping && !is_preempted;
}

/* Each block follows its size, and none is reused, so all are zeroed. */
void *bootstrap_take(size_t size)
{
    static _Atomic size_t used;
    size_t needed = round_up(size, BOOTSTRAP_ALIGNMENT) + BOOTSTRAP_ALIGNMENT;
    size_t offset = size < BOOTSTRAP_SIZE ? atomic_fetch_add(&used, needed) : BOOTSTRAP_SIZE;
    if (size >= BOOTSTRAP_SIZE || offset + needed >= BOOTSTRAP_SIZE)
        return NULL;
    memcpy(bootstrap_arena + offset, &size, sizeof size);
    return bootstrap_arena + offset + BOOTSTRAP_ALIGNMENT;
}

static void *bootstrap_malloc(size_t size)
{
    if (resolved.malloc && !uses_arena())
        return resolved.malloc(size);
    void *block = bootstrap_take(size);
    return block || !resolved.calloc ? block : resolved.calloc(1, size);
}

static void *bootstrap_calloc(size_t count, size_t size)
{
    if (resolved.calloc && !uses_arena())
        return resolved.calloc(count, size);
    return __builtin_mul_overflow(count, size, &size) ? NULL : bootstrap_malloc(size);
}

void *bootstrap_move(void *block, size_t size, void *(*allocate)(size_t size))
{
    size_t old_size;
    memcpy(&old_size, (char *)block - BOOTSTRAP_ALIGNMENT, sizeof old_size);
    void *moved = allocate(size);
    return moved ? memcpy(moved, block, old_size < size ? old_size : size) : NULL;
}

void *bootstrap_resize(void *block, size_t size)
{
    return bootstrap_move(block, size, bootstrap_malloc);
}

static void *bootstrap_realloc(void *block, size_t size)
{
    return block && resolved.realloc ? resolved.realloc(block, size) : bootstrap_malloc(size);
}

static void bootstrap_free(void *block)
{
    if (resolved.free)
        resolved.free(block);
}

struct allocator real = {.malloc = bootstrap_malloc,
                         .calloc = bootstrap_calloc,
                         .realloc = bootstrap_realloc,
                         .free = bootstrap_free};

void allocator_begin_bootstrap(void)
{
    is_bootstrapping = true;
    real.malloc = bootstrap_malloc;
    real.calloc = bootstrap_calloc;
    real.realloc = bootstrap_realloc;
}

bool allocator_is_bootstrapping(void)
{
    return is_bootstrapping;
}

void allocator_end_bootstrap(void)
{
    /* A library that was not found must leave no trace, and a look-up that succeeds wipes that out.
     * dlerror would too, but it calls realloc, which a program with its own malloc may lack. */
    (void)!dlsym(RTLD_NEXT, "malloc");
    is_bootstrapping = false;
    real = resolved;
}

#define RESOLVE(name) (*(void **)&found.name = next_definition(#name))

#define ADOPT(name)                                                                                \
    (*(void **)&resolved.name =                                                                    \
         allocator_unpatched(#name) ? allocator_unpatched(#name) : (void *)resolved.name)

static void *allocator_symbol(const char *name)
{
    void *address = is_glibc ? NULL : next_symbol(name);
    return address && module_at(address) == module ? address : NULL;
}

void allocator_resolve(void)
{
    struct allocator found;
    module = module_at(RESOLVE(malloc));
    RESOLVE(calloc), RESOLVE(realloc), RESOLVE(free), RESOLVE(memalign), RESOLVE(aligned_alloc);
    RESOLVE(posix_memalign), RESOLVE(valloc), RESOLVE(pvalloc);
    resolved = found;
    real.memalign = found.memalign, real.aligned_alloc = found.aligned_alloc;
    real.posix_memalign = found.posix_memalign;
    is_preempted = module_preempting("malloc") != NULL;
    is_glibc = module == module_of_libc();
    *(void **)&mallctl = allocator_symbol("mallctl");
    first_break = (uintptr_t)system_call(SYS_brk, 0);
}

void allocator_adopt_patches(void)
{
    if (allocator_unpatched("malloc")) {
        ADOPT(malloc), ADOPT(calloc), ADOPT(realloc), ADOPT(free), ADOPT(memalign),
            ADOPT(aligned_alloc), ADOPT(posix_memalign), ADOPT(valloc), ADOPT(pvalloc);
        module = module_at((void *)patches->patches[0].address);
        is_preempted = false;
        *(void **)&mallctl = symbols_address(module, "mallctl");
    }
    is_glibc = module == module_of_libc() && !patches_have_rival();
}

static struct known_mappers *_Atomic newest_mappers;

void allocator_note_mappers(struct known_mappers *mappers)
{
    mappers->older = newest_mappers;
    newest_mappers = mappers;
}

/* A library that exports malloc is an allocator and nothing else. */
bool allocator_has_mapper_at(uintptr_t caller)
{
    const struct link_map *holder = newest_mappers ? module_at((void *)caller) : NULL;
    for (const struct known_mappers *known = newest_mappers; known; known = known->older) {
        if (!holder || known->module != holder)
            continue;
        for (uint32_t i = 0; i < known->plan->mapper_count; i++)
            if (range_holds(known->plan->mappers[i], caller))
                return true;
        if (known->plan->count && holder->l_name[0] &&
            symbols_first_definer(holder, "malloc") == holder)
            return true;
    }
    return false;
}

void allocator_wrap(const struct allocator *wrappers, struct allocator *wrapped)
{
    *wrapped = resolved;
    resolved = *wrappers;
    resolved.free = wrapped->free;
    if (!is_bootstrapping)
        real = resolved;
}

void allocator_note_rival(void)
{
    if (!has_met_rival)
        has_met_rival = true;
}

bool allocator_has_met_rival(void)
{
    return has_met_rival;
}

void *allocator_usable_size(void)
{
    return patches_have_rival() ? NULL
           : patches->count     ? symbols_address(module, "malloc_usable_size")
           : module_at(next_definition("malloc_usable_size")) == module
               ? next_definition("malloc_usable_size")
               : NULL;
}

const char *allocator_name(void)
{
    if (patches->allocator[0])
        return patches->allocator;
    bool is_checking = module && strstr(module->l_name, "libc_malloc_debug.so");
    return module == module_of_libc() || is_checking ? "glibc"
           : mallctl                                 ? "jemalloc"
           : allocator_symbol("tc_version")          ? "tcmalloc"
           : allocator_symbol("mi_version")          ? "mimalloc"
           : module                                  ? module->l_name
                                                     : "";
}

bool allocator_is_well_known(void)
{
    return module && allocator_name() != module->l_name;
}

bool allocator_is_glibc(void)
{
    return is_glibc && !has_met_rival;
}

const struct link_map *allocator_module(void)
{
    return module;
}

bool allocator_is_preempted(void)
{
    return is_preempted;
}

/* Some calls, in some versions, take 0 for no alignment. */
bool allocator_refuses_alignment(size_t alignment)
{
    return alignment ? alignment & (alignment - 1) || alignment > SIZE_MAX / 2 : errno != ENOMEM;
}

uintptr_t allocator_break(void)
{
    return __curbrk ? (uintptr_t)__curbrk : first_break;
}

uintptr_t allocator_first_break(void)
{
    return first_break;
}

static uint64_t jemalloc_statistic(const char *name)
{
    size_t value = 0, size = sizeof value;
    mallctl(name, &value, &size, NULL, 0);
    return value;
}

void allocator_set_locked(bool locked)
{
    is_locked_by_this_thread = locked;
    has_started = true;
}

/* mallinfo2 would say more, but it walks every free list with the arenas locked. */
void allocator_read_gauges(struct rec_gauges *gauges, uintptr_t caller)
{
    if (is_glibc && allocator_break() > first_break)
        gauges->brk = allocator_break() - first_break;
    /* jemalloc starts and ends its own threads with its locks held, and the loader then allocates.
     */
    if (!mallctl || !has_started || is_locked_by_this_thread || range_holds(loader_code, caller))
        return;
    int saved_errno = errno;
    uint64_t refresh = 1;
    mallctl("epoch", NULL, NULL, &refresh, sizeof refresh);
    gauges->allocated = jemalloc_statistic("stats.allocated");
    gauges->active = jemalloc_statistic("stats.active");
    gauges->resident = jemalloc_statistic("stats.resident");
    gauges->retained = jemalloc_statistic("stats.retained");
    errno = saved_errno;
}
