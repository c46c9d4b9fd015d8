/* Which processes get a file, and when. Most children only exec, or stay small, so theirs is put
 * off; the first process gets one at its start. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Gives the recording a file unless it has one, or has been refused one. Returns 0 or an errno. */
int filing_now(void);

/* Does so if the process has come to matter. */
void filing_review(uint64_t time_ns);

/* True if the process's profile is to be written. */
bool filing_is_wanted(void);

/* True while a launcher watches this recording. */
bool filing_has_keeper(void);

void filing_after_fork(void);
