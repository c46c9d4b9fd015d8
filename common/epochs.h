/* Closing an epoch and reading the gauges. The target, its launcher and `snapshot` all do these,
 * at once and with no lock, on a header that is mapped along with its epochs. */
#pragma once

#include <stdbool.h>

#include "include/recording.h"

static inline uint32_t epoch_now(const struct rec_header *header)
{
    return (uint32_t)(atomic_load(&header->epoch_stamp) >> REC_EPOCH_SHIFT);
}

/* Takes a snapshot, and sets when the next is due. Times count from header->start_ns.
 * Returns the closed epoch, or -1 if there is no room for one. */
int epoch_close(struct rec_header *header, uint64_t time_ns, uint64_t quiet_since_ns,
                uint32_t label);

/* The label of a snapshot that is taken as the whole run's heap reaches a new height. It names no
 * record. A profile keeps the last such snapshot. */
#define EPOCH_AT_RUN_PEAK UINT32_MAX

/* Closes an epoch at which the whole state can be read, counts included. */
int epoch_cut(struct rec_header *header, uint64_t time_ns);

/* Closes one that is no snapshot, and has no time. The rows still tell what they held then. */
int epoch_close_unshown(struct rec_header *header);

/* Refreshes header->latest from a process's /proc/PID/status. False if it cannot be read. */
bool gauges_read(struct rec_header *header, const char *status_path);

/* The same, but for glibc's arenas, which take longer. */
bool gauges_read_status(struct rec_header *header, const char *status_path);
