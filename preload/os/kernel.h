/* The library's one way to the kernel. system_call makes no call that the sandbox might punish, and
 * returns -FORBIDDEN for it, so no other layer need ask what is allowed. */
#pragma once

#include <errno.h>

#include "common/system_call.h"
#include "preload/os/basics.h"

enum {
    FORBIDDEN = ECANCELED
}; /* The kernel gives this error for none of the library's calls, so it can only mean the sandbox.
    */

/* The main thread may have ended, and /proc/self then has no memory to tell of. */
#define OWN_PROC "/proc/thread-self"

extern INTERNAL uintptr_t page_size;

void kernel_start(void);

/* Monotonic. It stands still where the sandbox forbids the clock. */
uint64_t kernel_time_ns(void);

/* The id that glibc keeps, so no system call is made. In a child of a raw clone, it is the
 * parent's. */
int own_thread_id(void);

void kernel_sleep_ns(long duration);

/* When this returns, what other threads wrote before it can be seen, and the other way round. */
void kernel_barrier(void);

/* Waits a little for the calls that were let through before the sandbox last changed. */
void kernel_await_calls(void);

/* The soft limit; RLIM_INFINITY if that cannot be asked. */
uint64_t kernel_limit(int resource);

/* Writes "massline: " and the two texts as a line on stderr. */
void kernel_say(const char *text, const char *more);
