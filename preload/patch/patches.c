#include "preload/patch/patches.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/system_call.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"

enum {
    REACH_BYTES = 1 << 30,
    FIRST_DISTANCE_BYTES = 1 << 20,
    LOWEST_ADDRESS = 1 << 16,
    JUMP_OPCODE = 0xE9
};

/* The code and data for one patched function, whose new first instruction jumps to `stub`. */
struct landing {
    unsigned char stub[32], trampoline[TRAMPOLINE_BYTES];
    struct detour detour;
    const void *pushed, *entry;
};

_Static_assert(offsetof(struct detour, state_bytes) == 16 &&
                   offsetof(struct detour, state_mask) == 24,
               "detour_entry.S has these offsets");

enum { AREA_BYTES = (MAX_PATCHES * sizeof(struct landing) + 0xFFFF) & ~0xFFFF };

static const struct patch_plan no_plan;

/* The program's, or under attach those of the program and its allocator. */
static struct patch_set first_set = {.plan = &no_plan};

static bool is_in_reach(uintptr_t area, uintptr_t address)
{
    return address - area + REACH_BYTES < 2 * (uintptr_t)REACH_BYTES;
}

/* The distance doubles, since each call is slow in a thread that is traced. */
static uintptr_t map_beside(uintptr_t address, intptr_t distance)
{
    for (;; distance *= 2) {
        uintptr_t at = (address & -(uintptr_t)AREA_BYTES) + (uintptr_t)distance;
        if (at < LOWEST_ADDRESS || (at < address) != (distance < 0) || !is_in_reach(at, address))
            return 0;
        long start = system_call(SYS_mmap, at, AREA_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (start < 0)
            return 0;
        if (is_in_reach((uintptr_t)start, address)) {
            memory_adopt((struct address_range){start, start + AREA_BYTES});
            return (uintptr_t)start;
        }
        system_call(SYS_munmap, start, AREA_BYTES);
    }
}

/* Below the code first, since a program's break grows above it. Below a library, a process that
 * has run for long may have filled all that is in reach. */
static uintptr_t map_near(uintptr_t address)
{
    uintptr_t area = map_beside(address, -FIRST_DISTANCE_BYTES);
    return area ? area : map_beside(address, FIRST_DISTANCE_BYTES);
}

static struct landing *find_room(struct patch_set *set, uint32_t index, uintptr_t address)
{
    for (uint64_t *area = set->laid->areas;
         area < set->laid->areas + MAX_TRAMPOLINE_AREAS && (*area || (*area = map_near(address)));
         area++)
        if (is_in_reach(*area, address))
            return (struct landing *)*area + index;
    return NULL;
}

/* Returns what follows the distance. */
static unsigned char *put_distance(unsigned char *out, uintptr_t place, const void *target)
{
    int32_t distance = (int32_t)((uintptr_t)target - place - sizeof distance);
    return mempcpy(out, &distance, sizeof distance);
}

static enum callee callee_named(const char *symbol)
{
    enum callee callee = CALLEE_COUNT - 1;
    while (callee != NO_CALLEE && strcmp(callee_symbol(callee), symbol) != 0)
        callee--;
    return callee;
}

/* The vector and mask registers, and APX's: all that compiled code may keep a value in. */
static void measure_state(struct detour *detour)
{
    enum { FXSAVE_AND_HEADER_BYTES = 576, LEAF_OF_STATE = 0xD, COMPONENTS = 0x800E6 };
    static uint64_t mask, bytes;
#ifdef __x86_64__
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (!bytes && __get_cpuid(1, &a, &b, &c, &d) && c & bit_OSXSAVE) {
        __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
        mask = a & COMPONENTS;
        for (unsigned part = 2; mask >> part; part++)
            if (mask >> part & 1 && __get_cpuid_count(LEAF_OF_STATE, part, &a, &b, &c, &d) &&
                a + b > bytes)
                bytes = a + b;
    }
#endif
    bytes = bytes ? bytes : FXSAVE_AND_HEADER_BYTES;
    detour->state_bytes = bytes;
    detour->state_mask = mask;
}

static bool lay(struct patch_set *set, uint32_t index, const struct patch *patch)
{
    for (uint32_t alias = 0; alias < index; alias++)
        if (set->plan->patches[alias].address == patch->address)
            return (set->landings[index] = set->landings[alias]) != NULL;
    struct landing *landing = set->landings[index] = find_room(set, index, patch->address);
    if (!landing)
        return false;
    memcpy(landing->trampoline, patch->trampoline, TRAMPOLINE_BYTES);
    for (unsigned i = 0; i < patch->fixup_count; i++) {
        uint32_t distance;
        memcpy(&distance, landing->trampoline + patch->fixups[i], sizeof distance);
        distance += (uint32_t)(patch->address - (uintptr_t)landing->trampoline);
        memcpy(landing->trampoline + patch->fixups[i], &distance, sizeof distance);
    }
    landing->detour =
        (struct detour){landing->trampoline, patch, .is_in_library = set != &first_set,
                        .callee = callee_named(patch->name)};
    if (!patch->follows_abi)
        measure_state(&landing->detour);
    set->laid->jumps[index][0] = JUMP_OPCODE;
    put_distance(&set->laid->jumps[index][1], patch->address + 1, landing->stub);
    return true;
}

static bool protect_areas(struct patch_set *set, int protection)
{
    bool is_done = true;
    for (int i = 0; i < MAX_TRAMPOLINE_AREAS && set->laid->areas[i]; i++)
        is_done &= system_call(SYS_mprotect, set->laid->areas[i], AREA_BYTES, protection) == 0;
    return is_done;
}

static void *original_named(const char *name)
{
    const struct patch_set *set = &first_set;
    for (uint32_t i = 0; i < set->plan->count; i++)
        if (set->plan->patches[i].is_main && strcmp(set->plan->patches[i].name, name) == 0)
            return set->landings[i]->trampoline;
    return NULL;
}

static bool lay_all(struct patch_set *set)
{
    set->laid->area_bytes = AREA_BYTES;
    bool is_laid = set == &first_set || protect_areas(set, PROT_READ | PROT_WRITE);
    for (uint32_t i = 0; is_laid && i < set->plan->count; i++)
        is_laid = lay(set, i, &set->plan->patches[i]);
    return is_laid && protect_areas(set, PROT_READ | PROT_EXEC);
}

bool patches_lay(const struct patch_plan *plan, struct laid_patches *laid)
{
    first_set.plan = plan;
    first_set.laid = laid;
    bool is_laid = lay_all(&first_set);
    first_set.plan = is_laid ? plan : &no_plan;
    allocator_note_patches(first_set.plan, original_named);
    return is_laid;
}

static void write_stub(struct landing *landing, void *const *route)
{
    static const unsigned char load_r11[] = {0x49, 0xBB}, jump_through_r11[] = {0x41, 0xFF, 0x23};
    /* push rbp; mov rbp, rsp; push [rip + ...]; and then jmp [rip + ...] */
    static const unsigned char enter_and_push[] = {0x55, 0x48, 0x89, 0xE5, 0xFF, 0x35},
                               jump[] = {0xFF, 0x25};
    unsigned char *out = landing->stub;
    if (route) {
        out = mempcpy(mempcpy(out, load_r11, sizeof load_r11), &route, sizeof route);
        memcpy(out, jump_through_r11, sizeof jump_through_r11);
        return;
    }
    landing->pushed = &landing->detour;
    landing->entry = (const void *)detour_entry;
    out = mempcpy(out, enter_and_push, sizeof enter_and_push);
    out = mempcpy(put_distance(out, (uintptr_t)out, &landing->pushed), jump, sizeof jump);
    put_distance(out, (uintptr_t)out, &landing->entry);
}

static bool route_all(struct patch_set *set, void *const *(*choose)(const struct patch *patch))
{
    if (!set->plan->count || !protect_areas(set, PROT_READ | PROT_WRITE))
        return false;
    for (uint32_t i = 0; i < set->plan->count; i++)
        if (set->laid->jumps[i][0])
            write_stub(set->landings[i], choose ? choose(&set->plan->patches[i]) : NULL);
    return protect_areas(set, PROT_READ | PROT_EXEC);
}

void patches_route(void *const *(*choose)(const struct patch *patch))
{
    route_all(&first_set, choose);
}

/* False for an alias, and for a function whose library has been unloaded. */
static bool is_to_be_written(const struct patch_set *set, uint32_t index)
{
    const struct patch *patch = &set->plan->patches[index];
    const void *code = (const void *)patch->address;
    return set->laid->jumps[index][0] && module_at(code) && range_is_readable(code, JUMP_BYTES) &&
           (memcmp(code, patch->original, JUMP_BYTES) == 0 ||
            memcmp(code, set->laid->jumps[index], JUMP_BYTES) == 0);
}

/* The pages stay executable, since libc's may be among them. */
static bool protect_code(struct patch_set *set, int more)
{
    bool is_done = true;
    for (uint32_t i = 0; i < set->plan->count; i++) {
        uintptr_t address = set->plan->patches[i].address, start = address & -page_size;
        if (is_to_be_written(set, i))
            is_done &= system_call(SYS_mprotect, start, address + JUMP_BYTES - start,
                                   PROT_READ | PROT_EXEC | more) == 0;
    }
    return is_done;
}

static bool write_all(struct patch_set *set, bool is_on)
{
    bool is_writable = protect_code(set, PROT_WRITE);
    for (uint32_t i = 0; is_writable && i < set->plan->count; i++)
        if (is_to_be_written(set, i))
            memcpy((void *)set->plan->patches[i].address,
                   is_on ? set->laid->jumps[i] : set->plan->patches[i].original, JUMP_BYTES);
    protect_code(set, 0);
    return is_writable;
}

bool patches_write(bool is_on)
{
    return write_all(&first_set, is_on);
}

bool patches_apply_to_library(struct patch_set *set)
{
    return lay_all(set) && route_all(set, NULL) && write_all(set, true);
}
