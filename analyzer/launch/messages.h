/* What a run says on stderr as it ends, and where that goes. */
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/launch/finish.h"
#include "common/run_plan.h"

struct finished_process finished_process_summarize(const struct profile *profile,
                                                   const struct run_outputs *outputs, bool is_root);
void finished_process_free(struct finished_process *process);

/* The finisher has at least one process. */
const struct finished_process *finisher_foremost(const struct finisher *finisher);

/* Prints the warnings and, unless quiet, the closing lines. */
void messages_print_closing(const struct finisher *finisher, bool quiet);

/* Prints only the warnings about recordings that stay. */
void messages_print_leftovers(const struct finisher *finisher);

/* Sends stderr to --log-file, if that was given. */
bool redirect_to_log(const struct run_plan *plan, int64_t pid, char *const *environment,
                     struct error *error);

/* Sends stderr to --log-fd. Only the launcher may: the program is free to put that number to
 * another use. Call it once the program has been forked, and before descriptors are closed. */
void redirect_to_log_descriptor(const struct run_options *options);
