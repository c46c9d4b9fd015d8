/* A running target, read again and again: its latest profile, and what changed between readings. */
#pragma once

#include "analyzer/analysis/weights.h"
#include "analyzer/recording/live.h"
#include "analyzer/top/process_list.h"

enum { RECENT_SECONDS = 60 };

struct watch {
    struct live_target *target; /* A reading replaces it if the process has called exec. */
    struct symbolizer *symbolizer;
    const struct selectors *selectors;
    struct process_list process_list; /* Each reading takes one of this too. */

    struct profile *profile; /* NULL before the first reading. */
    struct blame *blame;
    /* Since the previous reading; after only one, since the start. */
    int64_t allocations_per_second, bytes_per_second;
    ARRAY(struct snapshot) recent; /* The last RECENT_SECONDS, and the snapshot before those. */
};

/* After a failure the previous reading stands. */
bool watch_read(struct watch *watch, struct error *error);

/* Turns to another process of the run. After a failure the watch is as it was. */
bool watch_switch(struct watch *watch, pid_t pid, struct error *error);

/* Frees the readings, but not the target or the symbolizer. */
void watch_clear(struct watch *watch);

const struct snapshot *watch_present(const struct watch *watch);

/* Each site's change of live bytes a second, over the latest stretch of some seconds that the
 * snapshots allow. Sets `span_ns` to its length. */
struct weights watch_growth(const struct watch *watch, int64_t *span_ns);
