/* Looks up names on another core while the target runs, so that little is left to do at its end,
 * and a binary that is rebuilt meanwhile has already been opened. */
#pragma once

#include "analyzer/recording/recording.h"
#include "analyzer/symbols/symbolizer.h"

/* How far a recording's frames have been handed over. A zeroed one is at the start. */
struct prefetch_cursor {
    uint64_t open_chunk, next_record; /* In the last chunk of places. */
    uint64_t next_chunk;
};

/* The symbolizer is the prefetcher's until name_prefetch_stop. */
struct name_prefetch *name_prefetch_new(struct symbolizer *symbolizer);

void name_prefetch_feed(struct name_prefetch *prefetch, struct recording *recording,
                        struct prefetch_cursor *cursor);

/* Ends its thread, and lends the symbolizer back, until the next feeding. */
void name_prefetch_pause(struct name_prefetch *prefetch);

/* Drops the work that is still waiting. */
void name_prefetch_stop(struct name_prefetch *prefetch);
