/* Applies suppressions to an inspection's findings. */
#pragma once

#include "analyzer/leaks/suppressions.h"
#include "analyzer/model/profile.h"

/* What hangs from a hidden block is hidden too. A profile with no inspection stays as it is, and
 * with NULL the files are only checked. See suppressions_read. */
bool profile_suppress_by_files(struct profile *profile, const struct option_list *paths,
                               const char *folder, struct error *error);
