/* Writing the files from outside a run: `recover` for a process that has ended with nobody to
 * finish it, and `snapshot` for one that runs on. Each returns the exit status, having printed any
 * error. */
#pragma once

#include <sys/types.h>

#include "common/run_options.h"

struct recover_options {
    const char *massif_out_file, *json_out_file;
    bool quiet, at_exit;
};

/* The operands end with NULL. With none, it takes all that are meant for the working folder. */
int recover_recordings(const struct recover_options *options, char **operands);

struct snapshot_options {
    const char *massif_out_file, *json_out_file;
    enum leak_check leak_check;
    bool inspect;
    struct option_list suppressions;
    struct snapshot_schedule schedule;
    bool quiet;
};

/* A pid of 0 stands for the only target that is running. */
int snapshot_write(const struct snapshot_options *options, pid_t pid);
