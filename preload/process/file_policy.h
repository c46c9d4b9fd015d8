/* When a process gets a file. Most children only exec, or stay small, so theirs is put off; the
 * first process gets one at its start. common/keep_policy.h says which come to matter. */
#pragma once

#include "preload/count/thread_state.h"

/* Gives the recording a file unless it has one, or has been refused one. Returns 0 or an errno. */
int file_create_now(void);

/* True once the recording has a file, or has been refused one. */
bool file_policy_is_settled(void);

/* Creates the file if the process has come to matter. */
void file_policy_review(uint64_t time_ns);

/* For a hook whose call may take away the means to create the file, or to lengthen it. */
void file_create_while_possible(hook_frame frame);

/* True if the process's profile is to be written. */
bool file_policy_is_wanted(void);

/* True while a launcher watches this recording. */
bool file_policy_has_monitor(void);

void file_policy_after_fork(void);
