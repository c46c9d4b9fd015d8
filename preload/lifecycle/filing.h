/* When a process gets a file. Most children only exec, or stay small, so theirs is put off; the
 * first process gets one at its start. common/worth.h says which come to matter. */
#pragma once

#include "preload/count/writer.h"

/* Gives the recording a file unless it has one, or has been refused one. Returns 0 or an errno. */
int filing_now(void);

/* True if that has happened. */
bool filing_is_settled(void);

/* Files the recording if the process has come to matter. */
void filing_review(uint64_t time_ns);

/* For a hook whose call may take away the means to create the file, or to lengthen it. */
void filing_while_possible(hook_frame frame);

/* True if the process's profile is to be written. */
bool filing_is_wanted(void);

/* True while a launcher watches this recording. */
bool filing_has_keeper(void);

void filing_after_fork(void);
