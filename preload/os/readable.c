#include "preload/os/readable.h"

#include "common/populate.h"

_Atomic uintptr_t readable_pages[READABLE_CACHE_SIZE];

static bool is_blind;

void readable_stop_caching(void)
{
    is_blind = true;
}

COLD bool readable_ask_kernel(uintptr_t address)
{
    if (populate_for_reading((const void *)address, 1) != 0)
        return false;
    if (is_blind)
        return true;
    uintptr_t page = address >> READABLE_SHIFT;
    atomic_store_explicit(readable_place(page), page + 1, memory_order_relaxed);
    return true;
}

bool range_is_readable(const void *start, size_t size)
{
    return populate_for_reading(start, size) == 0;
}

void readable_forget(struct address_range range)
{
    uintptr_t first = range.start >> READABLE_SHIFT;
    uintptr_t count = ((range.end - 1) >> READABLE_SHIFT) + 1 - first;
    for (uintptr_t i = 0; i < count && i < READABLE_CACHE_SIZE; i++) {
        _Atomic uintptr_t *place =
            count < READABLE_CACHE_SIZE ? readable_place(first + i) : &readable_pages[i];
        if (atomic_load_explicit(place, memory_order_relaxed) - 1 - first < count)
            atomic_store_explicit(place, 0, memory_order_relaxed);
    }
}
