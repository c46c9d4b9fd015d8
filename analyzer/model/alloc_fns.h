/* --alloc-fn and --ignore-fn: which frames are part of the allocator, and which stacks don't count.
 */
#pragma once

#include "analyzer/model/profile.h"
#include "include/verdicts.h"

/* True if the pattern is the whole name, or the name without its parameters (and perhaps without
 * its template arguments and return type). `*` and `?` are wildcards, but a `*` that follows a type
 * in a list of parameters or template arguments is a pointer. */
bool function_name_matches(const char *pattern, const char *name);

/* Returns one flag for each frame: is its function, whatever was inlined there, one of Massif's
 * built-in allocation functions or of settings.alloc_fns? So is the interpreter, under Python
 * frames. The caller frees it. */
bool *profile_alloc_frames(const struct profile *profile);

/* Returns the stack without the flagged frames at its inner end. Its last code frame stays. */
uint32_t profile_skip_alloc_frames(const struct profile *profile, const bool *alloc_frames,
                                   uint32_t stack);

/* What the settings make of one address, given its locations. `start` is left 0. */
struct verdict judge_locations(const struct settings *settings, const struct location *locations,
                               uint32_t count);
