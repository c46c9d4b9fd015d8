/* The one way into, and out of, Massif and JSON files. */
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/model/profile.h"

/* Reads a Massif or JSON file, plain or gzipped; "-" is standard input. NULL on failure. */
struct profile *profile_load(const char *path, struct error *error);

/* Each file appears by rename, but a device or pipe is written in place. These only read the
 * profile, so two threads may save one profile at once. */
bool profile_save_massif(const struct profile *profile, const char *path, struct error *error);
bool profile_save_json(const struct profile *profile, const char *path, struct error *error);

/* The path of the other process's file of the same kind as `profile`, which was read from `path`.
 * NULL if it was to have none. The caller frees it. */
char *other_process_path(const struct profile *profile, const char *path,
                         const struct other_process *other);

/* massline must be able to read whatever it writes. */

/* Where inlined calls take a stack past the readers' limit, its frames lose some of the middle
 * ones, and the profile gets a warning. Call it after the frames have been named. */
void profile_fit_depth_limit(struct profile *profile);
