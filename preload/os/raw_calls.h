/* The few uses of libc's `syscall` that matter to the recorder. */
#pragma once

#include <linux/sched.h>
#include <sys/syscall.h>

#include "preload/os/basics.h"

typedef long raw_call_function(long number, long a, long b, long c, long d, long e, long f);

extern INTERNAL raw_call_function *raw_call_next;
raw_call_function raw_call_watched, raw_call_mapping;
INTERNAL raw_call_function raw_call_hook; /* Another name for the exported `syscall`. */

bool clone3_copies_process(long arguments, long size);

static inline bool raw_call_changes_mappings(long number)
{
    return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
           number == SYS_madvise;
}

/* True for a call that makes a child with its own memory, which returns on the same stack. */
static inline bool raw_call_copies_process(long number, long a, long b)
{
#if defined(SYS_fork)
    if (number == SYS_fork)
        return true;
#endif
    return (number == SYS_clone && !(a & CLONE_VM) && !b) ||
           (number == SYS_clone3 && clone3_copies_process(a, b));
}
