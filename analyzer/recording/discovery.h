/* Finds recordings: those of a run, those meant for a folder, and those of running processes.
 * common/recording_place.h decides where they are made. */
#pragma once

#include "analyzer/recording/recording.h"

/* The file may be gone, or not yet readable, by the time that it is opened. */
typedef void recording_path_visitor(const char *path, void *context);

/* Where the process's recording is, unless its id has come up before. The caller frees it. */
char *discovery_path(const struct run_plan *plan, int64_t pid);

void discovery_visit_run(const struct run_plan *plan, recording_path_visitor *visit, void *context);

/* The recordings of the same run that lie beside this one, which may have been moved. */
void discovery_visit_beside(const struct recording *recording, recording_path_visitor *visit,
                            void *context);

/* This user's recordings that lie in the folder, or whose files are to be written there. */
void discovery_visit_for_folder(const char *folder, recording_path_visitor *visit, void *context);

/* The recording of a running process. A launcher stands for the process of its run that matters
 * most. One that has only just started is waited for. NULL on failure. */
struct recording *discovery_open_process(pid_t pid, struct error *error);

/* That very process's recording, if it has one just now; else NULL. */
struct recording *discovery_try_process(pid_t pid);

typedef ARRAY(struct recording *) recording_list;

/* The recordings of all running processes that this user may look into. The caller closes them. */
recording_list discovery_open_running(void);
