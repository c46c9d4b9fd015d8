/* The end of a process. Nothing is torn down, and the profile does not depend on any of this: it
 * notes how the process ended and, where no launcher will, has `massline recover` write the files.
 */
#pragma once

#include "include/recording.h"
#include "preload/os/basics.h"

/* Notes what may be out of reach by the end: which file stderr is. */
void ending_prepare(void);

/* Without a launcher, tells the user what is left to them. */
void ending_before_sandbox(void);

/* For the ways out that run no destructors; exit needs no hook. */
void ending_now(enum rec_how how, int status, hook_frame frame);
void ending_expect_quick_exit(int status);

/* daemon's parent ends inside libc, just after the fork, where only fork's handler sees it. */
void ending_expect_daemon(bool is_expected);
void ending_after_fork_in_parent(void);
