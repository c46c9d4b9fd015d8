/* A child process for work on a target that must not be cut off just anywhere. No signal to the
 * command or its group reaches it, not even SIGKILL. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* As fork. The child has all signals blocked, and is sent SIGTERM when its parent dies. */
pid_t tracer_start(void);

/* While this holds, SIGTERM ends the child. */
void tracer_may_die(bool may_die);
