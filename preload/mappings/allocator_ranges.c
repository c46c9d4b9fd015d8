#include "preload/mappings/allocator_ranges.h"

#include <link.h>
#include <string.h>

#include "preload/calls/heaps.h"
#include "preload/count/thread_state.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/owner.h"

/* Under the lock. What is in neither is the program's if it is mapped, and the allocator's if it
 * lies below the break. */
static struct range_set allocators_mappings, programs_break;

/* The old array stays as it is, for a fork or an inspection that comes half way. */
static void make_room(struct range_set *set)
{
    enum { FIRST_CAPACITY = 64 };
    size_t capacity = set->capacity ? 2 * set->capacity : FIRST_CAPACITY;
    struct address_range *ranges =
        set->count == set->capacity ? memory_take(capacity * sizeof *ranges) : NULL;
    if (!ranges)
        return;
    set->ranges = set->count ? memcpy(ranges, set->ranges, set->count * sizeof *ranges) : ranges;
    keep_order();
    set->capacity = capacity;
}

/* Puts the parts in the place of all that the range overlaps or touches. */
static void assign(struct range_set *set, struct address_range range, bool is_member)
{
    lock_take();
    make_room(set);
    size_t first = 0;
    for (size_t high = set->count; first < high;) {
        size_t middle = (first + high) / 2;
        if (set->ranges[middle].end < range.start)
            first = middle + 1;
        else
            high = middle;
    }
    size_t end = first;
    struct address_range whole = range, parts[2];
    for (; end < set->count && set->ranges[end].start <= range.end; end++) {
        whole.start = set->ranges[end].start < whole.start ? set->ranges[end].start : whole.start;
        whole.end = set->ranges[end].end > whole.end ? set->ranges[end].end : whole.end;
    }
    size_t count = 0, room = set->capacity - (set->count - (end - first));
    if (is_member)
        parts[count++] = whole;
    if (!is_member && whole.start < range.start)
        parts[count++] = (struct address_range){whole.start, range.start};
    if (!is_member && whole.end > range.end)
        parts[count++] = (struct address_range){range.end, whole.end};
    count = count < room ? count : room;
    if (count != end - first)
        memmove(&set->ranges[first + count], &set->ranges[end], (set->count - end) * sizeof range);
    if (count)
        memcpy(&set->ranges[first], parts, count * sizeof range);
    set->count += count - (end - first);
    lock_release();
}

/* An allocator's constructor may run before the recording starts. */
bool allocator_ranges_is_caller(uintptr_t caller)
{
    if (allocator_is_bootstrapping() && module_at((void *)caller) == _r_debug.r_map)
        return true; /* One inside the program, which the loader has called for us. */
    if (allocator_has_mapper_at(caller))
        return true;
    if (owner_has_recording())
        return !allocator_is_glibc() && thread_state_hook_under_way() &&
               module_at((void *)caller) == allocator_module();
    const struct link_map *module =
        owner_state() == OWNER_PASSIVE ? NULL : module_at((void *)caller);
    const Elf64_Sym *symbol = module && module->l_name[0] ? symbols_find(module, "malloc") : NULL;
    return symbol && symbol->st_shndx != SHN_UNDEF;
}

void allocator_ranges_mapped(struct address_range range, uintptr_t caller)
{
    if (!allocator_ranges_is_caller(caller)) {
        allocator_ranges_unmapped(range);
        return;
    }
    assign(&allocators_mappings, range, true);
    if (!allocator_module() || module_at((void *)caller) == allocator_module())
        heaps_note_memory(range);
}

void allocator_ranges_unmapped(struct address_range range)
{
    if (range.end && __atomic_load_n(&allocators_mappings.count, __ATOMIC_RELAXED) > 0)
        assign(&allocators_mappings, range, false);
}

void allocator_ranges_break_moved(uintptr_t from, uintptr_t to, uintptr_t caller)
{
    if (to < from)
        assign(&programs_break, (struct address_range){to, from}, false);
    else if (!allocator_ranges_is_caller(caller))
        assign(&programs_break, (struct address_range){from, to}, true);
}

void allocator_ranges_describe(struct process_layout *layout)
{
    layout->allocators_mappings = (uintptr_t)&allocators_mappings;
    layout->programs_break = (uintptr_t)&programs_break;
}
