/* What one process can tell the recordings of others in its run. Safe in a signal handler, and
 * after vfork. */
#pragma once

/* Only its parent learns which signal ended a process. */
void relatives_note_death(int pid, int signal_number);

/* Adds to the processes that, as the first one's profile will say, have no profile. */
void relatives_count_lost(int change);
