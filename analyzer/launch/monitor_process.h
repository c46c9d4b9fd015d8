/* The monitor runs in a child of the launcher. It shares the target's limits, and reads binaries
 * that may be overwritten under it, so it can die; the launcher must still end as the target does.
 */
#pragma once

#include <sys/types.h>

#include "common/run_plan.h"

struct monitor_process {
    pid_t pid;
    int socket;
    bool fails_leak_check; /* Once it has ended. */
};

/* Returns twice: false in the launcher, and true in the child once its work is done. */
bool monitor_process_start(struct monitor_process *process, const struct run_plan *plan);

/* Tells the monitor how the target ended, and waits for it. False if it died. */
bool monitor_process_end(struct monitor_process *process, const struct run_plan *plan,
                         int wait_status);

/* Leaves the run's recordings for `massline recover`, and says so. */
void monitor_process_give_up(const struct run_plan *plan, int wait_status);
