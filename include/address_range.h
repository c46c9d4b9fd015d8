/* A range of addresses in the target. The end is outside it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct address_range {
    uintptr_t start, end;
};

static inline bool range_holds(struct address_range range, uintptr_t address)
{
    return address - range.start < range.end - range.start;
}
