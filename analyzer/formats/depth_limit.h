/* massline must be able to read whatever it writes. */
#pragma once

#include "analyzer/model/profile.h"

/* Where inlined calls take a stack past the readers' limit, its frames lose some of the middle
 * ones, and the profile gets a warning. Call it after the frames have been named. */
void profile_fit_depth_limit(struct profile *profile);
