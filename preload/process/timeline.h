/* When to take a snapshot. A thread has credit, in bytes of Massif time. The call that
 * overdraws it is booked between timeline_before and timeline_after, so the clock is read seldom,
 * but always around a large block. */
#pragma once

#include "preload/count/thread_state.h"

enum { LARGE_MOVE_BYTES = 32 << 10 };

/* Returns true if the call must be booked between timeline_before and timeline_after. */
HOT bool timeline_spend(struct thread_state *self, int64_t time)
{
    return unlikely((self->credit -= time) < 0 || time >= LARGE_MOVE_BYTES);
}

/* Closes the epoch if its time has come. */
void timeline_before(struct thread_state *self);

/* Closes it if enough bytes have moved, and renews the credit. */
void timeline_after(struct thread_state *self);

/* With no monitor the clock is read often, and mostly shows that nothing is due. If so, this adds
 * to the credit. */
void timeline_extend_credit(struct thread_state *self);

/* Closes it now. `label` is a record's id, or 0. */
void timeline_snapshot(uint32_t label);

/* Reads the gauges now. The allocator is asked only if that cannot interrupt it. */
void timeline_read_gauges(bool may_call_allocator);

void timeline_after_fork(void);
