/* All the snapshots that a recording holds, with their totals, and the peak among them. */
#pragma once

#include "analyzer/recording/reader.h"
#include "analyzer/recording/thinning.h"

struct candidates timeline_candidates(const struct reader *reader);
