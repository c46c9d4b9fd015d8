/* The recordings that lie in a folder. */
#pragma once

#include "analyzer/launch/finish.h"

/* Calls `visit` with the path of each recording; of one run, unless `run_id` is NULL. */
void folder_visit_recordings(const char *folder, const char *run_id,
                             void (*visit)(const char *path, void *context), void *context);

/* True once nothing more will be recorded that matters: the process has gone, or is exiting. */
bool recording_has_ended(const struct recording *recording);

/* Each finishes the run's recordings that have ended, and counts those that have not. The first
 * process's profile lists the others, so it comes last. */
void folder_finish_others(struct finisher *finisher, const struct run_plan *plan);
void folder_finish_first(struct finisher *finisher, const struct run_plan *plan);

/* Finishes every recording in the folder whose process has ended. Reports its work on stderr. */
void folder_recover(const char *folder);
