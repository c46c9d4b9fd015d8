/* What a child must not inherit. The kernel zeroes this page in it, however it was forked. */
#pragma once

#include "preload/os/basics.h"

#if defined(__x86_64__)
enum { LARGEST_PAGE_SIZE = 4096 };
#else
enum { LARGEST_PAGE_SIZE = 65536 };
#endif

struct wipe_on_fork {
    alignas(LARGEST_PAGE_SIZE) _Atomic uint64_t generation; /* owner.c's */
    alignas(64) _Atomic uint32_t lock;                      /* lock.c's */
    _Atomic int calls_under_way;                            /* kernel.c's */
};

extern INTERNAL struct wipe_on_fork wipe_on_fork;
