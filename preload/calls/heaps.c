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

typedef bool heap_visit(const void *heap, bool visits_blocks, mimalloc_visitor *visit,
                        void *context);
typedef int named_control(const char *name, void *old, size_t *old_size, void *value, size_t size);
typedef int name_lookup(const char *name, size_t *mib, size_t *parts);
typedef uintptr_t any_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* The calling thread's work in hand, since the block table's visitors take no context. */
static _Thread_local struct bulk_release {
    hook_frame frame;
    unsigned arena;
    named_control *control;
    name_lookup *name_to_mib;
} under_way;

/* jemalloc keeps a table for each GiB that it uses, and crashes if asked about an address in any
 * other, such as that of a block from __libc_malloc or from Python's pools. */
enum { ZONE_BITS = 30, ZONES = 1 << (48 - ZONE_BITS) };

static _Atomic uint8_t known_zones[ZONES / 8];

static bool is_in_known_zone(uintptr_t address)
{
    uintptr_t zone = address >> ZONE_BITS;
    return zone < ZONES && known_zones[zone / 8] >> zone % 8 & 1;
}

void heaps_note_memory(struct address_range range)
{
    for (uintptr_t zone = range.start >> ZONE_BITS; zone < ZONES && zone << ZONE_BITS < range.end;
         zone++)
        if (!is_in_known_zone(zone << ZONE_BITS))
            known_zones[zone / 8] |= (uint8_t)(1 << zone % 8);
}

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

static void release_if_in_arena(uintptr_t address, struct block block)
{
    (void)block;
    unsigned arena;
    size_t size = sizeof arena;
    if (!is_in_known_zone(address))
        return;
    if (under_way.control("arenas.lookup", &arena, &size, &address, sizeof address) == 0 &&
        arena == under_way.arena)
        release(address);
}

static bool is_control(const size_t *mib, const char *name)
{
    size_t known[MIB_PARTS], parts = MIB_PARTS;
    return under_way.name_to_mib(name, known, &parts) == 0 && mib[0] == known[0] &&
           mib[2] == known[2];
}

static unsigned read_number(const char *name)
{
    unsigned number = 0;
    size_t size = sizeof number;
    under_way.control(name, &number, &size, NULL, 0);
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

static void release_arena(const size_t *mib, size_t parts)
{
    if (parts != MIB_PARTS || !will_empty_arena(mib))
        return;
    under_way.arena = (unsigned)mib[1];
    blocks_visit(release_if_in_arena);
}

static void release_named_arena(const char *name)
{
    size_t mib[MIB_PARTS], parts = MIB_PARTS;
    if (name && strncmp(name, "arena.", strlen("arena.")) == 0 &&
        under_way.name_to_mib(name, mib, &parts) == 0)
        release_arena(mib, parts);
}

uintptr_t heaps_call(const struct heap_call *call, const uintptr_t *words, hook_frame frame)
{
    /* The controls that empty an arena neither read nor write a value. */
    const uintptr_t *values = words + (call->kind == CONTROL_BY_MIB ? 2 : 1);
    bool may_empty = call->kind == DESTROY_HEAP ? words[0] != 0
                                                : !(values[0] | values[1] | values[2] | values[3]);
    if (may_empty && call->helper && owner_has_recording() && !thread_state_hook_under_way()) {
        under_way = (struct bulk_release){frame, 0, (named_control *)call->control,
                                          (name_lookup *)call->helper};
        if (call->kind == DESTROY_HEAP)
            ((heap_visit *)call->helper)((void *)words[0], true, release_slot, NULL);
        else if (call->kind == CONTROL_BY_MIB)
            release_arena((const size_t *)words[0], words[1]);
        else
            release_named_arena((const char *)words[0]);
    }
    return ((any_call *)call->original)(words[0], words[1], words[2], words[3], words[4], words[5]);
}

#define HOOK(name, its_kind)                                                                       \
    static struct heap_call name = {.kind = (its_kind)};                                           \
    static uintptr_t hook_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,  \
                                 uintptr_t f)                                                      \
    {                                                                                              \
        return heaps_call(&(name), (const uintptr_t[]){a, b, c, d, e, f}, HOOK_FRAME);             \
    }
HOOK(destroy_heap, DESTROY_HEAP)
HOOK(control, CONTROL_BY_NAME)
HOOK(control_by_mib, CONTROL_BY_MIB)

void heaps_rebind(void)
{
    static const struct rebinding calls[] = {
        {"mi_heap_destroy", (void *)hook_destroy_heap, &destroy_heap.original},
        {"mallctl", (void *)hook_control, &control.original},
        {"mallctlbymib", (void *)hook_control_by_mib, &control_by_mib.original},
        {0}};
    const struct link_map *module = allocator_module();
    if (selection == SELECT_NO_BLOCK)
        return;
    destroy_heap.helper = symbols_address(module, "mi_heap_visit_blocks");
    control.helper = control_by_mib.helper = symbols_address(module, "mallctlnametomib");
    control.control = control_by_mib.control = symbols_address(module, "mallctl");
    bindings_rebind(module, calls);
}
