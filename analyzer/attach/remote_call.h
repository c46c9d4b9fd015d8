/* Makes a stopped thread call functions in its process, as a debugger does. Each call returns
 * through rt_sigreturn, with a frame that holds all the thread's state. So if this process dies,
 * the thread finishes the call and restores itself. Only x86-64 has this. */
#pragma once

#include "analyzer/attach/inferior.h"
#include "analyzer/tracing/tracee.h"

enum { REMOTE_CALL_STACK_BYTES = 48 << 10 }; /* What the thread must have to spare. */

/* NULL if its state cannot be saved. No signal reaches it until remote_caller_end. */
struct remote_caller *remote_caller_begin(const struct inferior *inferior, struct tracee *tracee);

/* Returns the address, in the process, of a copy of a short text. It replaces the last. */
uintptr_t remote_caller_pass_text(struct remote_caller *caller, const char *text);

/* The result cannot be had: the way back overwrites it. After a failure, the thread is left to
 * itself. */
bool remote_call(struct remote_caller *caller, uintptr_t function, uintptr_t first,
                 uintptr_t second);

/* The thread is then stopped as before, with its own errno and dlerror. */
void remote_caller_end(struct remote_caller *caller);

/* True if it waits for one of libc's own locks, or for a mutex. */
bool waits_for_lock(const struct tracee *tracee);

/* True if it is in a system call that will go on afterwards. */
bool is_asleep(const struct tracee *tracee);
