/* Where a run's messages go. */
#pragma once

#include "analyzer/base/error.h"
#include "common/run_plan.h"

/* Sends stderr to --log-file, if that was given. */
bool redirect_to_log(const struct run_plan *plan, int64_t pid, char *const *environment,
                     struct error *error);

/* Sends stderr to --log-fd. Only the launcher may: the program is free to put that number to
 * another use. Call it once the program has been forked, and before descriptors are closed. */
void redirect_to_log_descriptor(const struct run_options *options);
