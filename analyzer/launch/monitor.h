/* Looks after a run's recordings. While their processes run, it closes their epochs, reads their
 * RSS and starts on their names; at the end it has their files written. */
#pragma once

#include <sys/types.h>

#include "analyzer/launch/finish.h"
#include "analyzer/launch/target.h"
#include "common/run_plan.h"

/* An attached process is no child: it has no run around it, and no wait status. */
enum monitor_mode { MONITOR_LAUNCHED, MONITOR_ATTACHED };

struct monitor *monitor_new(const struct run_plan *plan, enum monitor_mode mode);

/* True once the first process has ended, or has left its recording by exec. */
bool monitor_has_lost_first(const struct monitor *monitor);

/* Does what is due. Returns the nanoseconds until more will be. */
uint64_t monitor_tick(struct monitor *monitor);

/* The first process has ended with this status. Leaves processes that still run to themselves,
 * and frees the monitor. Returns false if the first process had no recording. */
bool monitor_finish(struct monitor *monitor, int wait_status, struct finisher *finisher);

/* `end_ns` is monotonic time. */
void monitor_note_ending(const struct run_plan *plan, struct rec_header *header, int wait_status,
                         uint64_t end_ns);

/* Under `run`, the monitor is a child of the launcher. It shares the target's limits, and reads
 * binaries that may be overwritten under it, so it can die; the launcher must still end as the
 * target does. */
struct monitor_process {
    pid_t pid;
    int socket;
    bool fails_leak_check; /* Once it has ended. */
};

/* Returns twice: false in the launcher, and true in the child once its work is done. */
bool monitor_process_start(struct monitor_process *process, const struct run_plan *plan);

/* Tells the monitor how the target ended, and waits for it. False if it died. */
bool monitor_process_end(struct monitor_process *process, const struct run_plan *plan,
                         struct target_ending ending);

/* Leaves the run's recordings for `massline recover`, and says so. */
void monitor_process_give_up(const struct run_plan *plan, int wait_status);
