/* Which row a call is booked in. See struct rec_row. */
#pragma once

#include "preload/count/thread_state.h"

/* A row that has counted this many calls is worn: it is replaced long before its 32 bits can wrap.
 */
#define WORN_COUNT (UINT32_C(1) << 31)

struct row_directory {
    struct directory bases;
    /* Which thread state made each group of rows. With this, a thread that frees another's block
     * need not read a row that the other keeps writing. */
    const struct thread_state *makers[NEAR_GROUPS];
};

extern INTERNAL struct row_directory row_directory;

/* Row 0 is nobody's. */
HOT struct rec_row *row_at(uint32_t id)
{
    return (struct rec_row *)(directory_base(&row_directory.bases, id / REC_ROW_GROUP) +
                              (uintptr_t)id * sizeof(struct rec_row));
}

static_assert(SLOT_ROWS / REC_ROW_GROUP <= NEAR_GROUPS, "every row in a slot has a maker");

/* For a row that a slot can hold. If so, the row may yet be that of a thread that has ended. */
HOT bool row_was_made_by(const struct thread_state *self, uint32_t id)
{
    return row_directory.makers[id / REC_ROW_GROUP] == self;
}

HOT uint64_t row_stamp(const struct rec_row *row)
{
    return atomic_load_explicit(&row->stamp, memory_order_relaxed);
}

HOT bool row_is_own(const struct thread_state *self, const struct rec_row *row)
{
    return (row_stamp(row) & REC_THREAD_MASK) == self->thread_stamp;
}

/* What the thread state's rows are stamped with now. */
HOT uint64_t stamp_now(const struct thread_state *self)
{
    const struct rec_header *header = self->live.header;
    return atomic_load_explicit(&header->epoch_stamp, memory_order_relaxed) |
           __atomic_load_n(&header->high_water.peaks, __ATOMIC_RELAXED) | self->thread_stamp;
}

/* `ignores` tells the stacks that are to get no row. It may be NULL. */
void rows_start(bool (*ignores)(uint32_t node));

/* These return the id of a row of the thread's own, or 0 if the stack is ignored or there is
 * no room. */

/* `node` is as a row has it, and so may hold a grain. */
uint32_t rows_for_node(struct thread_state *self, uint32_t node);

/* The memo's answer is the row, and its id shifted as in a slot. If a slot cannot hold the id, it
 * is nobody's row and the plain id, so the quick path turns aside with no test of its own. */
HOT uint32_t row_in_answer(const struct memo_answer *answer)
{
    return answer->pointer == row_at(0) ? answer->number : answer->number >> SLOT_SIZE_BITS;
}

/* For the stack from the hook's caller outwards. */
uint32_t rows_for_stack(struct thread_state *self, hook_frame frame, enum callee callee);

/* The same, once memo_recall has failed. */
uint32_t rows_for_unremembered_stack(struct thread_state *self, hook_frame frame,
                                     enum callee callee);

/* The memo hands out rows unchecked, so this must be called now and then. */
void rows_retire_worn(struct thread_state *self);

/* A shared row for the node and thread, or 0. It is the caller's until rows_let_go. None is waited
 * for: while one is held, others take another. */
uint32_t rows_hold_shared(uint32_t node, uint32_t thread);

/* The same, for the releases of the blocks of another thread's row. */
uint32_t rows_hold_for_releases(struct thread_state *self, uint32_t origin);
void rows_let_go(struct rec_row *row);

void rows_after_fork(void);
