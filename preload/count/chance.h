/* The sampler's arithmetic. Each byte allocated is picked with a chance of 1 in `interval`, so a
 * block of s bytes is taken with p = 1 - exp(-s / interval), and stands for s / p. That is unbiased
 * whatever the sizes and their order, and its variance is its weight times (weight - s).
 * It is all in integers, so the program's floating-point flags stay as they are. */
#pragma once

#include <stdint.h>

enum { CERTAIN_INTERVALS = 4 }; /* A block this many intervals long is always taken. */

uint64_t chance_next(uint64_t *state);

/* Bytes until the next that is picked. */
uint64_t chance_gap(uint64_t *state, uint64_t interval);

/* The bytes that a block which was taken stands for. */
uint64_t chance_weigh(uint64_t size, uint64_t interval);
