/* `massline snapshot` with a schedule: does for one process's snapshots what a run's monitor does,
 * until the process ends or this command is told to. */
#pragma once

#include "analyzer/launch/recover.h"

/* A pid of 0 stands for the only target that is running. Returns the exit status, having printed
 * any error. */
int watcher_run(const struct snapshot_options *options, pid_t pid);
