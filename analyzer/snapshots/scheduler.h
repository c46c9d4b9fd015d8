/* Takes snapshots by time and by threshold, one at a time, and never keeps its caller waiting.
 * Many times a second, that offers it each running process, and then calls:
 *
 *     if (scheduler_has_work(scheduler))
 *         scheduler_work(scheduler, symbolizer);
 */
#pragma once

#include "analyzer/recording/recording.h"

struct scheduler_setup {
    const struct snapshot_schedule *schedule;    /* Settled. It must outlive the scheduler. */
    const char *folder;                          /* NULL for the working folder. */
    const char *massif_out_file, *json_out_file; /* As typed. Only "none" has an effect. */
    bool tells_of_timed, tells_of_thresholds;    /* Failures are always told. */
};

/* Fails if a threshold is a percentage, and the process has no limit. */
bool schedule_suits_process(const struct snapshot_schedule *schedule, pid_t pid,
                            struct error *error);

struct scheduler *scheduler_new(const struct scheduler_setup *setup);

/* The header's gauges must be fresh. The recording is borrowed until the two calls below. */
void scheduler_offer(struct scheduler *scheduler, struct recording *recording);

bool scheduler_has_work(struct scheduler *scheduler);

/* This forks, so the process must have no other thread just then. */
void scheduler_work(struct scheduler *scheduler, struct symbolizer *symbolizer);

/* Waits for a snapshot that is being written. False if the last one to be tried has failed. */
bool scheduler_close(struct scheduler *scheduler);
