/* The first process's profile lists the run's other processes, since it may be a mere wrapper. Some
 * have been finished by this finisher, some by another command, and some still have a recording. */
#pragma once

#include "analyzer/launch/finish.h"

/* Notes a process that is being finished, whether or not its files come to be written. `outputs`
 * and `profile` are NULL if it did not get that far. */
void others_note(struct finisher *finisher, const struct recording *recording,
                 const struct run_outputs *outputs, const struct profile *profile);

/* Fills in the list of the first process, whose own files are `outputs`. */
void others_list(struct finisher *finisher, const struct recording *first,
                 const struct run_outputs *outputs, struct profile *profile);
