/* The address space that glibc maps for each heap of a thread's arena. */
#pragma once

#include <stddef.h>

/* A power of two, to which each is aligned. */
size_t arena_size(void);
