/* Checks addresses that come from unwind tables, which may be wrong, before they are read.
 * No stack bounds are assumed, so fibers and signal stacks need no special case. */
#pragma once

#include "preload/os/basics.h"

enum { READABLE_SHIFT = 12, READABLE_CACHE_SIZE = 1 << 13 };

/* A cache of readable pages. Each entry is a page's number plus one, so that 0 is empty. */
extern INTERNAL _Atomic uintptr_t readable_pages[READABLE_CACHE_SIZE];

/* Stacks lie a power of two apart, so the index must draw on the high bits too. */
HOT _Atomic uintptr_t *readable_place(uintptr_t page)
{
    return &readable_pages[(page + (page >> 9) * 37) % READABLE_CACHE_SIZE];
}

bool readable_ask_kernel(uintptr_t address);

HOT bool is_readable(uintptr_t address)
{
    uintptr_t page = address >> READABLE_SHIFT;
    return likely(atomic_load_explicit(readable_place(page), memory_order_relaxed) == page + 1) ||
           readable_ask_kernel(address);
}

/* True if every byte of the range is. */
bool range_is_readable(const void *start, size_t size);

void readable_forget(struct address_range range);

/* Stops remembering readable pages, for an attached process, whose calls to munmap are not hooked.
 */
void readable_stop_caching(void);
