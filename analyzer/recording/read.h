/* From a recording to a profile. */
#pragma once

#include "analyzer/recording/recording.h"
#include "analyzer/symbols/symbolizer.h"

enum reading {
    READ_AS_IT_IS, /* Touches nothing. While threads run, rows are from slightly different times. */
    READ_AT_A_CUT, /* Takes a snapshot first, and gives the state at that one instant. */
};

/* `symbolizer` may be NULL, for no names. NULL on failure. */
struct profile *recording_read(struct recording *recording, enum reading reading,
                               struct symbolizer *symbolizer, struct error *error);
