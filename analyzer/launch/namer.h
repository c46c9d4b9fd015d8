/* Looks up names on another core while the target runs, so that little is left to do at its end,
 * and a binary that is rebuilt meanwhile has already been opened. */
#pragma once

#include "analyzer/recording/recording.h"
#include "analyzer/symbols/symbolizer.h"

/* How far a recording's frames have been handed over. A zeroed one is at the start. */
struct namer_progress {
    uint64_t open_chunk, next_record; /* In the last chunk of places. */
    uint64_t next_chunk;
};

/* The symbolizer is the namer's until namer_stop. */
struct namer *namer_new(struct symbolizer *symbolizer);

void namer_feed(struct namer *namer, struct recording *recording, struct namer_progress *progress);

/* Drops the work that is still waiting. */
void namer_stop(struct namer *namer);
