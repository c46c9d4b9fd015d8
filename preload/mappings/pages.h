/* --pages-as-heap. The total is the kernel's, less massline's own mappings. Ranges whose cause is
 * known belong to its stack, and what remains belongs to one labelled node. */
#pragma once

#include "preload/count/thread_state.h"

void pages_mapped(struct thread_state *self, struct address_range range, hook_frame frame);

/* Comes before the real call, which frees the range for other threads; pages_settle follows it. */
void pages_unmapping(struct thread_state *self, struct address_range range);

/* Comes after sbrk or brk. */
void pages_break_moved(struct thread_state *self, hook_frame frame);

/* Brings the total into line with the kernel's. */
void pages_settle(struct thread_state *self);

/* The same from outside a hook, after what maps memory unseen. It does nothing without the option.
 */
void pages_catch_up(hook_frame frame);

/* glibc's own mmap and brk calls cannot be hooked, so they are inferred from its blocks. */
void pages_before_release(struct thread_state *self, void *block);
void pages_after_allocator(struct thread_state *self, void *new_block, hook_frame frame);

/* Passes each range to ledger_inherit. */
void pages_inherit(void);
