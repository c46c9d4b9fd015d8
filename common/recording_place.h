/* Where recordings are made, and what they are called. Nothing here allocates,
 * and one thread at a time may choose or visit folders.
 *
 * The program must not meet its recording, so none is made in its working folder or below. It goes
 * to an output folder that lies elsewhere, where it lasts as long as the outputs would; otherwise
 * to the user's private folder, massline-UID in one of the folders for temporary files.
 * analyzer/recording/discovery.h finds recordings again. */
#pragma once

#include <linux/limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum { RECORDING_NAME_SIZE = 64, RECORDING_OF_ANY_PROCESS = -1 };

/* A program that gives up root can still write all of its recording, but not the file's extended
 * attributes. This one holds a copy of the texts before the command line, which name files. */
#define RECORDING_PLAN_ATTRIBUTE "user.massline.plan"

/* massline.RUN.PID.rec, with -1, -2 and so on after a PID that repeats. With
 * RECORDING_OF_ANY_PROCESS, it is a pattern for the shell. Returns `name`. */
const char *recording_name(char name[RECORDING_NAME_SIZE], const char *run_id, int64_t pid,
                           int repeat);

/* True for the name of a recording; of this run, unless `run_id` is NULL. */
bool is_recording_name(const char *name, const char *run_id);

/* True if pages that the file system has granted can always be written, and at once. */
bool recording_place_is_safe(const char *folder);

/* True if the program may come upon a file in the output folder, and the private folder lasts as
 * long. `is_named` says that an option gave the output's full path. */
bool recording_place_avoids(const char *output_dir, const char *start_dir, bool is_named,
                            const char *tmpdir);

/* Finds or makes the best private folder; false if there is none. Other users who may write to
 * `shared_like` can record there too, unless that is NULL. `tmpdir` is $TMPDIR, or NULL. */
bool recording_place_make_private(char folder[PATH_MAX], const char *start_dir,
                                  const char *shared_like, const char *tmpdir);

/* Calls `visit` with each folder that recording_place_make_private may have chosen. Others can
 * write to one that is not private. */
void recording_place_visit(const struct stat *output_dir, const char *tmpdir,
                           void (*visit)(const char *folder, bool is_private, void *context),
                           void *context);
