/* Holds the other threads still while massline prolongs an exit. Without massline they would be
 * gone microseconds after the destructors, and so must not run on among what those have destroyed.
 *
 * Each waits in a handler of the signal that glibc keeps for setuid, which no program can block.
 * They stay there until the process is gone, unless the exit itself turns out to wait for one of
 * them. A thread that sleeps with no room on its stack for a signal is left asleep.
 *
 * Signals that come meanwhile, such as a timer's, would have found no process, and are discarded.
 */
#pragma once

#include <stdbool.h>

#include "process_layout.h"

/* `will_flush` says that libc is yet to flush the streams, so no thread may stop with one locked.
 */
void parking_begin(bool will_flush);

/* While this is set, the exiting thread waits for massline alone, however long that takes.
 * Clearing it ends massline's part of the exit. */
void parking_hold(bool is_held);

void parking_describe(struct process_layout *layout);
