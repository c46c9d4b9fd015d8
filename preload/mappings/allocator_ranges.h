/* Which memory is the allocator's, and which the program's own. The kernel does not keep the two
 * apart, but an inspection must: only the program's may keep a block alive. */
#pragma once

#include "preload/os/basics.h"
#include "process_layout.h"

/* `caller` is the return address of the call. */
bool allocator_ranges_is_caller(uintptr_t caller);
void allocator_ranges_mapped(struct address_range range, uintptr_t caller);
void allocator_ranges_unmapped(struct address_range range);
void allocator_ranges_break_moved(uintptr_t from, uintptr_t to, uintptr_t caller);

void allocator_ranges_describe(struct process_layout *layout);
