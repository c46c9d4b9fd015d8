/* How a recording is named: massline.RUN.PID.rec, with -1, -2 and so on after a PID that repeats.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RECORDING_NAME_SIZE = 64, RECORDING_OF_ANY_PROCESS = -1 };

/* With RECORDING_OF_ANY_PROCESS, it is a pattern for the shell. Returns `name`. */
const char *recording_name(char name[RECORDING_NAME_SIZE], const char *run_id, int64_t pid,
                           int repeat);

/* True for the name of a recording; of this run, unless `run_id` is NULL. */
bool is_recording_name(const char *name, const char *run_id);
