/* What a run's first process learns of the others. Its profile lists them, since it may be a mere
 * wrapper, and its closing lines name the one that matters. With no launcher, each process writes
 * its own files, so the others leave a summary in the first one's recording: the handover. */
#pragma once

#include "analyzer/launch/finish.h"

/* Hands over a summary of the processes that the finisher has written, if the first still runs. */
void handover_leave(const struct finisher *finisher, const struct run_plan *plan);

/* Adds to the finisher what was left in the first process's recording. */
void handover_collect(struct finisher *finisher, const struct recording *first);

/* Notes a process that is being finished, whether or not its files come to be written. `outputs`
 * and `profile` are NULL if it did not get that far. */
void others_note(struct finisher *finisher, const struct recording *recording,
                 const struct run_outputs *outputs, const struct profile *profile);

/* Fills in the list of the first process, whose own files are `outputs`. */
void others_list(struct finisher *finisher, const struct recording *first,
                 const struct run_outputs *outputs, struct profile *profile);
