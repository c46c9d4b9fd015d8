/* Has the kernel touch pages on our behalf, so that one that cannot be had is an error, and no
 * signal. All return 0 or a negative errno. */
#pragma once

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/system_call.h"

static inline long populate(uintptr_t start, size_t size, int advice)
{
    uintptr_t page = start & -(uintptr_t)getauxval(AT_PAGESZ);
    return system_call(SYS_madvise, page, start + size - page, advice);
}

static inline long populate_for_reading(const void *start, size_t size)
{
    return populate((uintptr_t)start, size, MADV_POPULATE_READ);
}

/* For a mapped file, the file system finds blocks now. No byte changes. */
static inline long populate_for_writing(void *start, size_t size)
{
    return populate((uintptr_t)start, size, MADV_POPULATE_WRITE);
}
