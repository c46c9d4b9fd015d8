/* The recordings that lie in a folder. */
#pragma once

#include "analyzer/launch/finish.h"

/* Each finishes the run's recordings that have ended, and counts those that have not. The first
 * process's profile lists the others, so it comes last. */
void folder_finish_others(struct finisher *finisher, const struct run_plan *plan);
void folder_finish_first(struct finisher *finisher, const struct run_plan *plan);

/* Finishes every recording in the folder whose process has ended. Reports its work on stderr. */
void folder_recover(const char *folder);
