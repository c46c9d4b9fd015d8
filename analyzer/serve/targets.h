/* The processes that are served: those that were named, with their descendants, or else all that
 * are being profiled. Reading one closes no epoch, so it can be done for ever. */
#pragma once

#include "analyzer/recording/discovery.h"

/* A process id, and what tells it from a later process that gets the same. */
struct named_process {
    pid_t pid;
    int64_t start_ticks;
};

/* Zero it, and fill in `names`. */
struct targets {
    struct symbolizer_options names;
    struct symbolizer *symbolizer;
    bool are_named;
    ARRAY(struct named_process) roots; /* Those of them that still run. */
    recording_list recordings;         /* In the order of their ids. */
    uint64_t next_search_ns;
};

/* Fails unless the process, or the run that it launched, is being profiled. */
bool targets_name(struct targets *targets, pid_t pid, struct error *error);

/* Lets go of those that have ended. */
void targets_prune(struct targets *targets);

/* Looks for new ones too, unless that has lately taken its share of the time. */
void targets_refresh(struct targets *targets);

/* The present profile, without load addresses. NULL on failure. */
struct profile *targets_read(struct targets *targets, struct recording *recording,
                             struct error *error);

void targets_free(struct targets *targets);
