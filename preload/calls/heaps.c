#include "preload/calls/heaps.h"

#include <string.h>

#include "preload/calls/general.h"
#include "preload/loader/allocator.h"
#include "preload/loader/bindings.h"
#include "preload/loader/symbols.h"
#include "preload/os/kernel.h"

enum { MIB_PARTS = 3 }; /* "arena", its index, and the action. */

typedef bool mimalloc_visitor(const void *heap, const void *area, void *block, size_t size,
                              void *context);

static void (*destroy_heap)(void *heap);
static bool (*visit_heap)(const void *heap, bool visits_blocks, mimalloc_visitor *visit,
                          void *context);
static int (*control)(const char *name, void *old, size_t *old_size, void *value, size_t size);
static int (*control_by_mib)(const size_t *mib, size_t parts, void *old, size_t *old_size,
                             void *value, size_t size);
static int (*name_to_mib)(const char *name, size_t *mib, size_t *parts);

/* The calling thread's work in hand, since the block table's visitors take no context. */
static _Thread_local struct bulk_release {
    hook_frame frame;
    unsigned arena;
} under_way;

static void release(uintptr_t address)
{
    struct release release = begin_release((void *)address, under_way.frame);
    finish_release(&release, under_way.frame);
}

/* mimalloc gives the start of a slot, and an aligned block may begin further in. */
static bool release_slot(const void *heap, const void *area, void *slot, size_t size, void *unused)
{
    (void)heap, (void)area, (void)unused;
    uintptr_t start = (uintptr_t)slot;
    for (uintptr_t at = start, step = sizeof at; slot && at - start < size;
         step *= 2, at = round_up(start, step)) {
        if (selection == SELECT_A_SAMPLE || blocks_has(at)) {
            release(at);
            break;
        }
    }
    return true;
}

static void hook_destroy_heap(void *heap)
{
    under_way.frame = HOOK_FRAME;
    if (heap && visit_heap && owner_has_recording())
        visit_heap(heap, true, release_slot, NULL);
    destroy_heap(heap);
}

static void release_if_in_arena(uintptr_t address, struct block block)
{
    (void)block;
    unsigned arena;
    size_t size = sizeof arena;
    if (control("arenas.lookup", &arena, &size, &address, sizeof address) == 0 &&
        arena == under_way.arena)
        release(address);
}

static bool is_control(const size_t *mib, const char *name)
{
    size_t known[MIB_PARTS], parts = MIB_PARTS;
    return name_to_mib(name, known, &parts) == 0 && mib[0] == known[0] && mib[2] == known[2];
}

static unsigned read_number(const char *name)
{
    unsigned number = 0;
    size_t size = sizeof number;
    control(name, &number, &size, NULL, 0);
    return number;
}

/* jemalloc refuses to empty an arena that it made by itself, or to destroy one that has threads. */
static bool will_empty_arena(const size_t *mib)
{
    if (!is_control(mib, "arena.0.reset") && !is_control(mib, "arena.0.destroy"))
        return false;
    return mib[1] >= read_number("opt.narenas") && mib[1] < read_number("arenas.narenas") &&
           (is_control(mib, "arena.0.reset") || mib[1] != read_number("thread.arena"));
}

static void release_arena(const size_t *mib, size_t parts, hook_frame frame)
{
    if (parts != MIB_PARTS || !owner_has_recording() || thread_state_hook_under_way() ||
        !will_empty_arena(mib))
        return;
    under_way = (struct bulk_release){frame, (unsigned)mib[1]};
    blocks_visit(release_if_in_arena);
}

static int hook_control(const char *name, void *old, size_t *old_size, void *value, size_t size)
{
    size_t mib[MIB_PARTS], parts = MIB_PARTS;
    if (!old && !old_size && !value && !size && name_to_mib &&
        strncmp(name, "arena.", strlen("arena.")) == 0 && name_to_mib(name, mib, &parts) == 0)
        release_arena(mib, parts, HOOK_FRAME);
    return control(name, old, old_size, value, size);
}

static int hook_control_by_mib(const size_t *mib, size_t parts, void *old, size_t *old_size,
                               void *value, size_t size)
{
    if (!old && !old_size && !value && !size && name_to_mib)
        release_arena(mib, parts, HOOK_FRAME);
    return control_by_mib(mib, parts, old, old_size, value, size);
}

static void *allocators_function(const char *name)
{
    const Elf64_Sym *symbol = symbols_find(allocator_module(), name);
    return symbol && symbol->st_shndx != SHN_UNDEF
               ? (void *)(allocator_module()->l_addr + symbol->st_value)
               : NULL;
}

void heaps_rebind(void)
{
    static const struct rebinding calls[] = {
        {"mi_heap_destroy", (void *)hook_destroy_heap, (void **)&destroy_heap},
        {"mallctl", (void *)hook_control, (void **)&control},
        {"mallctlbymib", (void *)hook_control_by_mib, (void **)&control_by_mib},
        {0}};
    if (selection == SELECT_NO_BLOCK)
        return;
    *(void **)&visit_heap = allocators_function("mi_heap_visit_blocks");
    *(void **)&name_to_mib = allocators_function("mallctlnametomib");
    bindings_rebind(allocator_module(), calls);
}
