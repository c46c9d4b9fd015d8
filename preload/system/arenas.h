/* The address space that glibc maps for each heap of a thread's arena. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A power of two, to which each is aligned. */
size_t arena_size(void);

/* Changes the count of live bytes in blocks that glibc mapped one by one, and returns it. */
int64_t arenas_count_mapped(int64_t change);

static inline bool glibc_block_is_mapped(const void *block)
{
    return ((const size_t *)block)[-1] & 2;
}
