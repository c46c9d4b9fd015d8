/* The launcher's care of a run's recordings. While their processes run it keeps their time, reads
 * their RSS and starts on their names; at the end it has their files written. */
#pragma once

#include "analyzer/launch/finish.h"

/* An attached process is no child: it has no run around it, and no wait status. */
enum keeping { KEEPING_LAUNCHED, KEEPING_ATTACHED };

struct monitor *monitor_new(const struct run_plan *plan, enum keeping keeping);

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
