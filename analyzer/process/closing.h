/* The few lines on stderr with which a run ends. finisher_tell prints them. */
#pragma once

#include "analyzer/process/finish.h"

struct finished_process closing_summarize(const struct profile *profile,
                                          const struct run_outputs *outputs, bool is_root);
void closing_release(struct finished_process *process);

/* A process that was refused memory matters more than any that was not; then the larger does. */
bool closing_outranks(const struct finished_process *process, bool rival_has_failure,
                      int64_t rivals_peak_bytes);

/* The finisher has at least one process. */
const struct finished_process *closing_foremost(const struct finisher *finisher);
