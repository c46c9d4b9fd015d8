/* The sampler's arithmetic. Each byte allocated is picked with a chance of 1 in `interval`, so a
 * block of s bytes is taken with p = 1 - exp(-s / interval), and stands for s / p. That is unbiased
 * whatever the sizes and their order, and its variance is its weight times (weight - s).
 * It is all in integers, so the program's floating-point flags stay as they are. */
#pragma once

#include <stdint.h>

#include "preload/count/blocks.h"
#include "preload/count/thread_state.h"

void sampler_start(void);

/* Counts a call, and returns true if its block is taken. */
bool sampler_draw(struct thread_state *self, uint64_t size);

/* For a block that was taken: decides its `rounds_up`, and returns its grain; see recording.h. */
uint32_t sampler_grain(struct thread_state *self, struct block *block);

/* The bytes that such a block stands for. */
uint64_t sampler_weigh(uint64_t size, uint64_t interval);

HOT void sampler_count_call(struct thread_state *self, uint64_t size)
{
    self->totals->calls++;
    self->totals->called_bytes += size;
}

/* The quick paths' sampler_draw, for a size that is within the countdown, and so is not taken. It
 * comes before the allocator's work, so that no register need be kept for the size. */
HOT void sampler_pass_over(struct thread_state *self, uint64_t size)
{
    self->sampler.countdown -= size;
    sampler_count_call(self, size);
}

/* Undoes that for a call that the allocator refused, and returns its size. */
HOT uint64_t sampler_take_back(struct thread_state *self, uint64_t size)
{
    self->sampler.countdown += size;
    self->totals->calls--;
    self->totals->called_bytes -= size;
    return size;
}
