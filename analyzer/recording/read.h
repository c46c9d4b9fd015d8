/* From a recording to a profile. */
#pragma once

#include "analyzer/recording/recording.h"
#include "analyzer/symbols/symbolizer.h"

enum reading {
    READ_AS_IT_IS, /* Touches nothing. While threads run, rows are from slightly different times. */
    READ_AT_A_CUT, /* Takes a snapshot first, and gives the state at that one instant. */
};

/* A row's node and the number of its thread, and the site that this became; or NO_ID. */
struct origin {
    uint32_t node, thread, site;
};

/* For a heap that was inspected: gives the state at the cut made then, unless that is -1, and fills
 * in the origins' sites. */
struct profile *recording_read_inspected(struct recording *recording, int cut,
                                         struct origin *origins, size_t origin_count,
                                         struct symbolizer *symbolizer, struct error *error);

/* `symbolizer` may be NULL, for no names. NULL on failure. */
struct profile *recording_read(struct recording *recording, enum reading reading,
                               struct symbolizer *symbolizer, struct error *error);
