/* What every view says before anything else: that the profile is sampled or incomplete, and its
 * warnings. */
#pragma once

#include "analyzer/model/profile.h"
#include "analyzer/render/terminal.h"

/* `path` is put before each line; it may be NULL. Returns whether there was anything to say. */
bool notices_print(struct terminal *terminal, const struct profile *profile, const char *path);

/* The same on stderr, for commands whose output is data. */
void profile_notices(const struct profile *profile, const char *path);

/* Behind a wrapper such as timeout, the profile that was asked for is not the one that was meant.
 * These name the larger process's file: as text to free (or NULL), on a terminal, and on stderr. */
char *larger_process_text(const struct profile *profile, const char *path);
bool larger_process_print(struct terminal *terminal, const struct profile *profile,
                          const char *path);
void larger_process_notice(const struct profile *profile, const char *path);

/* "exited with status 0", "killed by SIGTERM". The caller frees it. */
char *ending_text(const struct profile *profile);

/* The command line, as a shell would need it. The caller frees it. */
char *command_text(const struct profile *profile);

/* "without massline's own 1.2 MiB", which goes wherever an RSS is shown. The caller frees it. */
char *rss_remark(const struct profile *profile);

/* For a process that held more before its last exec; else NULL. The caller frees it. */
char *earlier_image_text(const struct profile *profile);

/* For a profile made by attach; else NULL. The caller frees it. */
char *late_start_text(const struct profile *profile);
