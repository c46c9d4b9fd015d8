/* Files that must not outlive the command. They are removed if a signal ends it, or memory runs
 * out; only SIGKILL leaves them. Any thread may call these. */
#pragma once

/* Creates a file that does not exist yet. Returns its descriptor, or -1 with errno set. */
int temporary_create(const char *path);

/* The file is no longer temporary, or no longer there. */
void temporary_forget(const char *path);
