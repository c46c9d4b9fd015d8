/* The live mappings whose cause is known, and the books on them. Ordinarily the recording shows
 * them beside the heap. Under --pages-as-heap they are the heap, and are booked in its rows.
 *
 * The table is private, so a forked child inherits it. It works before the recording starts. */
#pragma once

#include "preload/count/thread_state.h"

struct mapping {
    struct address_range range;
    union rec_origin origin;
    uint32_t row; /* Under --pages-as-heap; 0 if --ignore-fn leaves it out. */
    bool is_writable;
};

/* `self` may be NULL unless mappings have rows. */

/* Takes the place of whatever the range held. */
void mappings_add(struct thread_state *self, struct mapping mapping);

/* Once a range is unmapped, another thread may map it and say so first. So a caller takes a ticket
 * before the real call, and what has been added since then is spared. */
uint64_t mappings_ticket(void);
void mappings_remove(struct thread_state *self, struct address_range range, uint64_t ticket);

/* The last that starts no later than the address. Its range is empty if there is none. */
struct mapping mappings_up_to(uintptr_t address);

int64_t mappings_bytes(void);

/* Books a change in a row of the heap. `ranges` is that in the number of ranges that it holds. */
void mappings_book(struct thread_state *self, uint32_t row, int64_t bytes, int64_t ranges);

/* Tells a new recording of the mappings that are older than it. */
void mappings_inherit(void);
