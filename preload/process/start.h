/* The start of a process's recording. It happens on demand, as does its new start in a child: other
 * libraries' constructors allocate before ours runs, and not every fork runs handlers. */
#pragma once

#include "attachment.h"
#include <stdbool.h>
#include <stdint.h>

/* Does whichever is due. `caller` is the hook's return address. False if the process has no
 * recording of its own. */
bool start_catch_up(uintptr_t caller);

/* For a process that has long been running, once its patches are laid. Returns 0 or an errno. */
int start_attached(const struct attachment *attachment);

/* The hooks define this. It is called once, when the real allocator is known. */
void hooks_connect(bool is_recording);
