/* Borrows a stopped thread, to call functions in its process. Each call returns through
 * rt_sigreturn, with a frame that holds all the thread's state. So if this process dies, the thread
 * finishes the call and restores itself. Only x86-64 has this. */
#pragma once

#include "analyzer/attach/host.h"
#include "analyzer/tracing/tracee.h"

enum { REMOTE_CALL_STACK_BYTES = 48 << 10 }; /* What a borrowed thread must have to spare. */

/* NULL if its state cannot be saved. No signal reaches it until the loan ends. */
struct loan *borrow_begin(const struct host *host, struct tracee *tracee);

/* Returns the address, in the process, of a copy of a short text. It replaces the last. */
uintptr_t borrow_pass_text(struct loan *loan, const char *text);

/* The result cannot be had: the way back overwrites it. After a failure, the thread is left to
 * itself. */
bool remote_call(struct loan *loan, uintptr_t function, uintptr_t first, uintptr_t second);

/* The thread is then stopped as before. */
void borrow_end(struct loan *loan);

/* True if it waits for one of libc's own locks, or for a mutex. */
bool waits_for_lock(const struct tracee *tracee);

/* True if it is in a system call that will go on afterwards. */
bool is_asleep(const struct tracee *tracee);
