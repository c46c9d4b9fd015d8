/* What a program has told other leak checkers. */
#pragma once

#include "analyzer/model/profile.h"
#include "analyzer/recording/recording.h"

/* Applies the rules that it gave through LeakSanitizer's interface to the profile's inspection, and
 * warns if it tells Valgrind of pools. */
void profile_apply_annotations(struct profile *profile, const struct recording *recording);
