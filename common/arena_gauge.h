/* How much of glibc's arenas, those of threads included, is resident but not in use. mallinfo2
 * would walk every free list with the arenas locked, so this asks the kernel. That takes time too,
 * and is done only when RSS is far above the heap, and the gap has moved. */
#pragma once

#include "recording.h"

/* Brings header->latest.arenas_kept up to date with the other gauges, or makes it 0. */
void arena_gauge_read(struct rec_header *header, const char *status_path);
