/* The tracer of an attach. It does all that touches the target, and detaches when the command
 * asks it to or dies. */
#pragma once

#include <sys/types.h>

#include "analyzer/base/error.h"
#include "common/run_plan.h"

struct attacher {
    pid_t pid;
    int socket;
};

/* Returns once the plan's first process is being recorded. `shares_filters` is --same-seccomp. */
bool attacher_start(struct attacher *attacher, const struct run_plan *plan, bool shares_filters,
                    struct error *error);

/* False if something of massline's stays in the target. */
bool attacher_end(struct attacher *attacher, struct error *error);
