/* What one process can tell the recordings of others in its run. Safe in a signal handler, and
 * after vfork. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Only its parent learns which signal ended a process, and its last peak of RSS (0 if unknown). */
void relatives_note_death(int pid, int signal_number, uint64_t peak_rss);

/* Adds to the processes that, as the first one's profile will say, have no profile. */
void relatives_count_lost(int change);

/* While a process has no file, it shows its heap in include/small_heaps.h's table. */
void relatives_show_small_heap(uint64_t time_ns);

/* The process is about to exit or to call exec; or, with false, its exec has failed. */
void relatives_end_small_heap(bool has_ended);

/* The process counts by its file from now on. */
void relatives_withdraw_small_heap(void);

void relatives_after_fork(void);
