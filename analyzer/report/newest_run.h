/* Which profile `massline report` opens when it is given none. */
#pragma once

#include "analyzer/base/error.h"

/* Returns the name of the profile that matters most in the working folder's newest run, and that
 * run's number of profiles. The caller frees the name. NULL if there is none. */
char *newest_run_foremost_profile(int *profile_count, struct error *error);
