/* The recordings that lie in a folder. */
#pragma once

#include "analyzer/process/finish.h"

/* Calls `visit` with the path of each recording; of one run, unless `run_id` is NULL. */
void folder_visit_recordings(const char *folder, const char *run_id,
                             void (*visit)(const char *path, void *context), void *context);

/* True once nothing more will be recorded that matters: the process has gone, or is exiting. */
bool recording_has_ended(const struct recording *recording);

/* Finishes those that have ended, and counts the others. */
void folder_finish(struct finisher *finisher, const char *folder, const char *run_id);

/* Finishes every recording in the folder whose process has ended. Reports its work on stderr. */
void folder_recover(const char *folder);
