/* The exact method: every block is in the block table, and is booked against its stack. */
#pragma once

#include "preload/calls/method.h"

/* Its `allocated`, once the row is known. */
void exact_book_allocation(struct thread_state *self, uintptr_t address, struct block block,
                           const struct old_block *old);
