/* What views take for granted about a profile, checked for one that came from a JSON file. */
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/model/profile.h"

/* Checks every id, order and range. Also sums each of profile->totals that is not UNMEASURED, and
 * adds a warning if a snapshot's sites do not add up to its heap. */
bool profile_validate(struct profile *profile, struct error *error);
