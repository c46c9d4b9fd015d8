/* --pages-as-heap. The total is the kernel's, less massline's own mappings. Ranges whose cause is
 * known belong to its stack, and what remains belongs to one labelled node. */
#pragma once

#include "preload/count/thread_state.h"

void pages_mapped(struct thread_state *self, struct address_range range, hook_frame frame);

/* pages_settle comes before the real call, and again after this. See table.h for the ticket. */
void pages_unmapped(struct thread_state *self, struct address_range range, uint64_t ticket);

/* Comes after sbrk or brk. */
void pages_break_moved(hook_frame frame);

/* Brings the total into line with the kernel's. */
void pages_settle(struct thread_state *self);

/* The same from outside a hook, after what maps memory unseen. It does nothing without the option.
 */
void pages_catch_up(hook_frame frame);

/* glibc's own mmap and brk calls cannot be hooked, so they are inferred from its blocks. */
void pages_before_release(struct thread_state *self, void *block);
void pages_after_allocator(struct thread_state *self, void *new_block, hook_frame frame);
