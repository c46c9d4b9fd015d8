/* What a Massif file has no place for, yet `check` must know: whether the run was recorded whole,
 * how it ended, how many snapshots follow, and whether a larger process has files of its own.
 *
 * massif-visualizer refuses any further line, so this ends the "desc:" line, as a '#' and one JSON
 * object. ms_print takes that for a comment. */
#pragma once

#include "analyzer/model/profile.h"

/* NULL for a whole profile that never had one, so that a stored file stays as it was. The caller
 * frees it. */
char *massif_trailer_new(const struct profile *profile, size_t snapshot_count);

/* Returns where the mark starts in a description, or NULL. */
char *massif_trailer_find(char *description);

/* Puts what it says in the profile. False if it is damaged. */
bool massif_trailer_read(const char *mark, struct profile *profile, int64_t *snapshot_count);
