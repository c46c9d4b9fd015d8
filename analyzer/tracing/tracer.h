/* A child process for work on a target that must not be cut off just anywhere. No signal to the
 * command or its group reaches it, not even SIGKILL. A process has one at a time. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* As fork. The child has all signals blocked, and is sent SIGTERM when its parent dies. */
pid_t tracer_start(void);

/* From now on SIGTERM ends the child, unless a stop has left a thread's call unfinished. */
void tracer_may_die(void);

/* Ends the child. If a thread is still in an unfinished call, the child stays in the background
 * until that returns. With `awaits_timeouts`, it first waits for those that soon time out. */
_Noreturn void tracer_exit(int status, bool awaits_timeouts);

/* For the parent. Returns the child's status once it has ended or gone into the background; or -1.
 */
int tracer_wait(pid_t child);
