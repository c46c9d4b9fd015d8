/* An output file that appears whole or not at all: it is written under a temporary name, then
 * renamed. A device or pipe is written in place. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "analyzer/base/error.h"
#include "analyzer/base/safe_path.h"

struct output {
    FILE *stream;     /* Write here, unchecked: output_close reports any failure. */
    const char *path; /* For messages. */
    char *temporary;  /* NULL when written in place. */
    struct safe_path place;
};

/* NULL and "-" mean standard output. The path must outlive the output. */
bool output_open(struct output *output, const char *path, struct error *error);

/* Likewise, for a file that only its owner may read, whatever the mode of the one it replaces. */
bool output_open_private(struct output *output, const char *path, struct error *error);

/* Puts the file in its place. After a failure, what was there before is untouched. */
bool output_close(struct output *output, struct error *error);

/* Instead of output_close: throws away what was written, where that is possible. */
void output_discard(struct output *output);

/* Removes from the folder what a process was writing when it was killed. */
void output_sweep(const char *folder, pid_t writer);

/* Fails if the path, which may be NULL, names the very file that is being read. */
bool output_spares_input(const char *path, const char *input, struct error *error);

/* Files that must not outlive the command. They are removed if a signal ends it, or memory runs
 * out; only SIGKILL leaves them. Any thread may call these. */

/* Creates a file that does not exist yet, as openat would; `folder` must stay open. Returns its
 * descriptor, or -1 with errno set. */
int temporary_create(int folder, const char *path, mode_t mode);

/* The file is no longer temporary, or no longer there. */
void temporary_forget(const char *path);
