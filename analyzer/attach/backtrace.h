/* The stacks of stopped threads, walked from outside by libdw. */
#pragma once

#include "analyzer/attach/host.h"
#include "analyzer/tracing/tracee.h"

struct backtrace {
    ARRAY(uintptr_t) addresses; /* Innermost first; each lies within its instruction. */
    bool has_signal_frame;
    bool is_whole;
};

/* For the modules that the host has now; it borrows its mappings. */
struct walker *walker_new(const struct host *host);
void walker_free(struct walker *walker);

/* It lasts until the next call. */
const struct backtrace *walker_walk(struct walker *walker, const struct tracee *tracee);
