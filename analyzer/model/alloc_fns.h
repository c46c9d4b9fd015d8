/* --alloc-fn and --ignore-fn: which frames are part of the allocator, and which stacks don't count.
 */
#pragma once

#include "analyzer/model/profile.h"

/* True if the pattern is the whole name, the name without its parameters, or a matching wildcard.
 */
bool function_name_matches(const char *pattern, const char *name);

/* Returns one flag for each site: does settings.ignore_fns drop it? The caller frees it. */
bool *profile_ignored_sites(const struct profile *profile);
