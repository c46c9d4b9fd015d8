/* `massline attach`: starts the tracer, monitors the recording, detaches and writes the files. */
#pragma once

#include "common/run_plan.h"

struct attach_options {
    struct run_options run;
    double duration_seconds;
    bool same_seccomp;
};

/* Records the plan's first process. Returns the exit status, having printed any error. */
int attach_record(const struct run_plan *plan, const struct attach_options *options);
