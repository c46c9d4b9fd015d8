/* The sampler's arithmetic. Each byte allocated is picked with a chance of 1 in `interval`, so a
 * block of s bytes is taken with p = 1 - exp(-s / interval), and stands for s / p. That is unbiased
 * whatever the sizes and their order, and its variance is its weight times (weight - s).
 * It is all in integers, so the program's floating-point flags stay as they are. */
#pragma once

#include <stdint.h>

#include "preload/count/blocks.h"
#include "preload/count/ledger.h"

enum { CERTAIN_INTERVALS = 4 }; /* A block this many intervals long is always taken. */

uint64_t sampler_random(uint64_t *state);

/* Bytes until the next that is picked. */
uint64_t sampler_gap(uint64_t *state, uint64_t interval);

/* The bytes that a block which was taken stands for. */
uint64_t sampler_weigh(uint64_t size, uint64_t interval);

/* --sample: the blocks that were sampled, and what each stands for. They are few and far apart, so
 * they have a hash table of their own, and a filter by which `free` passes over all the others. */

enum { SAMPLE_FILTER_SHIFT = 8, SAMPLE_FILTER_SIZE = 1 << 18 };

/* How many addresses that matter map to each place. */
extern INTERNAL _Atomic unsigned char sample_filter[SAMPLE_FILTER_SIZE];

HOT _Atomic unsigned char *sample_filter_place(uintptr_t address)
{
    return &sample_filter[(address >> SAMPLE_FILTER_SHIFT) % SAMPLE_FILTER_SIZE];
}

HOT bool samples_may_hold(uintptr_t address)
{
    return atomic_load_explicit(sample_filter_place(address), memory_order_relaxed);
}

/* False when memory has run out. */
bool samples_start(void);

/* Has the filter stop at an address that is no sample. */
void samples_flag(uintptr_t address, int change);

/* As for the block table. */
bool samples_put(uintptr_t address, struct block block);
struct block samples_take(uintptr_t address);
void samples_visit(block_visitor *visit);

struct weight samples_weigh(struct block block);
