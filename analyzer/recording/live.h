/* The recording of a process that still runs. */
#pragma once

#include <sys/types.h>

#include "analyzer/base/error.h"
#include "analyzer/model/profile.h"
#include "analyzer/symbols/symbolizer.h"

/* A running process that is being profiled. */
struct live_target {
    pid_t pid;
    char *command;
    struct recording *recording;
};

bool live_parse_pid(const char *text, pid_t *pid, struct error *error);

/* Takes the PID of a target or of its launcher. With 0 it takes the only profiled process; if
 * there are several, it lists them on stderr and fails. NULL on failure. */
struct live_target *live_target_open(pid_t pid, struct error *error);
void live_target_close(struct live_target *target);

/* Brings RSS and the like up to date, which an idle target with no launcher does not do. */
void live_target_read_gauges(struct live_target *target);

/* The profile so far, read without disturbing the target. Its last snapshot is the present, and
 * ended.how leaves ENDED_RUNNING once the process has gone. NULL on failure. */
struct profile *live_target_read(struct live_target *target, struct symbolizer *symbolizer,
                                 struct error *error);
