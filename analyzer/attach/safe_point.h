/* Finds a thread that can be made to load a library: one that holds none of the locks that takes.
 */
#pragma once

#include "analyzer/attach/inferior.h"
#include "analyzer/tracing/tracee.h"

/* It is left stopped. The others run on. */
bool stop_at_safe_point(struct inferior *inferior, struct tracee *tracee, struct error *error);

/* True if it can run a function that takes no lock. It must be on its own stack, with room there.
 */
bool can_make_remote_calls(const struct inferior *inferior, const struct tracee *tracee);
