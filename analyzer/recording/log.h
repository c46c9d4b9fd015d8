/* The entries of a recording's log. */
#pragma once

#include "analyzer/recording/recording.h"

/* Values that held from one moment up to another; see reader.h. Nothing in it has been checked. */
struct log_entry {
    enum rec_log_kind kind;
    uint64_t id, from, to;
    int64_t values[REC_MAX_LOG_VALUES];
};

/* A zeroed one is at the start. */
struct log_cursor {
    struct chunk_view chunk;
    const unsigned char *at, *end;
};

bool log_next(const struct recording *recording, struct log_cursor *cursor,
              struct log_entry *entry);
