/* The launcher's child. It starts with all that the launcher was given, gets each signal that was
 * meant for it exactly once, and the launcher ends as it did. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "analyzer/base/error.h"
#include "common/run_plan.h"

struct target_ending {
    int wait_status;
    /* The kernel's figure for all its images, if a signal ended it; 0 if that is not known. */
    int64_t peak_rss_bytes;
    int64_t most_rss_bytes; /* The kernel's figure, even where it may be a child's. */
};

struct target {
    pid_t pid;
    struct target_ending ending;
    sigset_t handled;  /* Blocked in the launcher, and taken by target_wait. */
    int stop_signal;   /* What has stopped the target; 0 while it runs. */
    int asked_to_stop; /* The signal of job control that the launcher has yet to obey, or 0. */
    pid_t witness_pid;
    int witness_socket;
};

/* Sets the plan's process ids. Returns 0, or the exit status. */
int target_start(struct target *target, struct run_plan *plan, const char *path, char **command,
                 const char *preload, struct error *error);

/* Passes signals on until the target has ended. */
void target_wait(struct target *target);

/* Returns the target's exit status, or dies of its signal. */
int target_end_likewise(const struct target *target);
