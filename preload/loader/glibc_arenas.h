/* The address space that glibc maps for each heap of a thread's arena. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "recording.h"

/* A power of two, to which each is aligned. */
size_t arena_size(void);

/* Changes the count of live bytes in blocks that glibc mapped one by one, and returns it. */
int64_t arenas_count_mapped(int64_t change);

/* Notes where a block lies, if it is in one of glibc's arenas. */
void arenas_note_block(struct rec_header *header, const void *block, uint64_t size);

/* Tells a new recording what is known so far. */
void arenas_describe(struct rec_header *header);

static inline bool glibc_block_is_mapped(const void *block)
{
    return ((const size_t *)block)[-1] & 2;
}
