#include "preload/patch/patches.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/system_call.h"
#include "preload/loader/allocator.h"
#include "preload/os/kernel.h"
#include "preload/os/memory.h"

enum {
    REACH_BYTES = 1 << 30,
    FIRST_DISTANCE_BYTES = 1 << 20,
    LOWEST_ADDRESS = 1 << 16,
    JUMP_OPCODE = 0xE9
};

/* The jump leads to the stub. */
struct landing {
    unsigned char stub[32], trampoline[TRAMPOLINE_BYTES];
    struct detour detour;
    const void *pushed, *entry;
};

enum { AREA_BYTES = (MAX_PATCHES * sizeof(struct landing) + 0xFFFF) & ~0xFFFF };

static const struct patch_plan no_plan, *laid_plan = &no_plan;
static struct laid_patches *laid;
static struct landing *landings[MAX_PATCHES];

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

static struct landing *find_room(uint32_t index, uintptr_t address)
{
    for (uint64_t *area = laid->areas;
         area < laid->areas + MAX_TRAMPOLINE_AREAS && (*area || (*area = map_near(address)));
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

static bool lay(uint32_t index, const struct patch *patch)
{
    for (uint32_t alias = 0; alias < index; alias++)
        if (laid_plan->patches[alias].address == patch->address)
            return (landings[index] = landings[alias]) != NULL;
    struct landing *landing = landings[index] = find_room(index, patch->address);
    if (!landing)
        return false;
    memcpy(landing->trampoline, patch->trampoline, TRAMPOLINE_BYTES);
    for (unsigned i = 0; i < patch->fixup_count; i++) {
        uint32_t distance;
        memcpy(&distance, landing->trampoline + patch->fixups[i], sizeof distance);
        distance += (uint32_t)(patch->address - (uintptr_t)landing->trampoline);
        memcpy(landing->trampoline + patch->fixups[i], &distance, sizeof distance);
    }
    landing->detour = (struct detour){landing->trampoline, patch};
    laid->jumps[index][0] = JUMP_OPCODE;
    put_distance(&laid->jumps[index][1], patch->address + 1, landing->stub);
    return true;
}

static bool protect_areas(int protection)
{
    bool is_done = true;
    for (int i = 0; i < MAX_TRAMPOLINE_AREAS && laid->areas[i]; i++)
        is_done &= system_call(SYS_mprotect, laid->areas[i], AREA_BYTES, protection) == 0;
    return is_done;
}

static void *original_named(const char *name)
{
    for (uint32_t i = 0; i < laid_plan->count; i++)
        if (laid_plan->patches[i].is_main && strcmp(laid_plan->patches[i].name, name) == 0)
            return landings[i]->trampoline;
    return NULL;
}

bool patches_lay(const struct patch_plan *plan, struct laid_patches *into)
{
    laid_plan = plan;
    laid = into;
    laid->area_bytes = AREA_BYTES;
    bool is_laid = true;
    for (uint32_t i = 0; is_laid && i < plan->count; i++)
        is_laid = lay(i, &plan->patches[i]);
    is_laid = is_laid && protect_areas(PROT_READ | PROT_EXEC);
    laid_plan = is_laid ? plan : &no_plan;
    allocator_note_patches(laid_plan, original_named);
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

void patches_route(void *const *(*choose)(const struct patch *patch))
{
    if (!laid_plan->count || !protect_areas(PROT_READ | PROT_WRITE))
        return;
    for (uint32_t i = 0; i < laid_plan->count; i++)
        if (laid->jumps[i][0])
            write_stub(landings[i], choose(&laid_plan->patches[i]));
    protect_areas(PROT_READ | PROT_EXEC);
}

/* The pages stay executable, since libc's may be among them. */
static bool protect_code(int more)
{
    bool is_done = true;
    for (uint32_t i = 0; i < laid_plan->count; i++) {
        uintptr_t address = laid_plan->patches[i].address, start = address & -page_size;
        if (laid->jumps[i][0])
            is_done &= system_call(SYS_mprotect, start, address + JUMP_BYTES - start,
                                   PROT_READ | PROT_EXEC | more) == 0;
    }
    return is_done;
}

bool patches_write(bool is_on)
{
    bool is_writable = protect_code(PROT_WRITE);
    for (uint32_t i = 0; is_writable && i < laid_plan->count; i++)
        if (laid->jumps[i][0])
            memcpy((void *)laid_plan->patches[i].address,
                   is_on ? laid->jumps[i] : laid_plan->patches[i].original, JUMP_BYTES);
    protect_code(0);
    return is_writable;
}
