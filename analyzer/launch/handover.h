/* With no launcher, each process writes its own files, and only the first may speak. So the others
 * leave word in its recording, and its closing lines can name the one that matters. */
#pragma once

#include "analyzer/launch/finish.h"

/* Leaves word of the processes that the finisher has written, if the first still runs. */
void handover_leave(const struct finisher *finisher, const struct run_plan *plan);

/* Adds to the finisher what was left in the first process's recording. */
void handover_collect(struct finisher *finisher, const struct recording *first);

/* Likewise for the largest of the other processes, which the first one's profile must name whoever
 * finishes it. */
void handover_leave_sibling(const struct sibling *sibling, const struct run_plan *plan);
bool handover_largest_sibling(const struct recording *first, struct sibling *sibling);
