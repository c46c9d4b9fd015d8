/* Picks, from all the snapshots that were recorded, the ones that a profile keeps. */
#pragma once

#include "analyzer/model/profile.h"

struct candidate {
    struct snapshot snapshot;
    uint32_t moment; /* NO_ID for the true peak, which lies between two. */
    bool is_at_run_peak;
};

struct candidates {
    ARRAY(struct candidate) list;
    uint32_t run_peak_moment; /* When the whole run's heap was highest; or 0. */
};

/* Leaves fewer than `max_snapshots`, as evenly spaced in the unit as can be. The first, the last,
 * the two peaks and all with labels stay whatever the limit. Each keeps the highest heap of those
 * that went before it. */
void thin_candidates(struct candidates *candidates, enum time_unit unit, size_t max_snapshots);

/* As Massif does: every `frequency`th since the last one. The peak, the last and labelled ones too.
 */
void mark_detailed(struct candidates *candidates, int64_t frequency);
