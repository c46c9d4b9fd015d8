/* The few lines on stderr with which a run ends. finisher_tell prints them. */
#pragma once

#include "analyzer/launch/finish.h"

struct finished_process closing_summarize(const struct profile *profile,
                                          const struct run_outputs *outputs, bool is_root);
void closing_release(struct finished_process *process);

/* The finisher has at least one process. */
const struct finished_process *closing_foremost(const struct finisher *finisher);
