/* The stacks of stopped threads, walked from outside by libdw. */
#pragma once

#include "analyzer/attach/inferior.h"
#include "analyzer/tracing/tracee.h"

struct backtrace {
    ARRAY(uintptr_t) addresses; /* Innermost first; each lies within its instruction. */
    bool has_signal_frame;
    bool is_whole;
};

/* For the modules that the inferior has now; it borrows its mappings. */
struct unwinder *unwinder_new(const struct inferior *inferior);
void unwinder_free(struct unwinder *unwinder);

/* It lasts until the next call. */
const struct backtrace *unwinder_walk(struct unwinder *unwinder, const struct tracee *tracee);
