/* From a recording to a profile that says what is lost. */
#pragma once

#include "analyzer/recording/read.h"

/* For the library's helper, while the process waits at its exit: leaves the graph beside the
 * recording, for whoever finishes that. */
bool inspect_at_exit(struct recording *recording, struct error *error);

enum inspection_source {
    INSPECT_NOW,
    INSPECT_WHILE_IT_WAITS, /* For the library's helper. */
    INSPECTED_AT_EXIT,
};

/* As recording_read. Where there is no verdict to be trusted, the profile has a warning instead. */
struct profile *read_and_inspect(struct recording *recording, enum inspection_source source,
                                 struct symbolizer *symbolizer, struct error *error);
