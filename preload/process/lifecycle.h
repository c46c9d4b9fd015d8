/* The start of a process's recording, and its new start in a child. Both happen on demand: other
 * libraries' constructors allocate before ours runs, and not every fork runs handlers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Does whichever is due. `caller` is the hook's return address. False if the process is not being
 * profiled. */
bool lifecycle_catch_up(uintptr_t caller);

/* True if the recording is this very process's: not that of a parent, whose memory a vfork child
 * shares and a fork child has copied. */
bool lifecycle_is_current(void);

/* Catches up, then asks that. */
bool lifecycle_is_own_process(uintptr_t caller);
