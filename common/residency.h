/* A reading divides a process's resident pages among its large blocks and mappings, while it runs.
 * The target, its launcher and `snapshot` all take them, at once and with no lock. The one with the
 * highest RSS stands.
 *
 * The target pays for a reading only when memory is about to go that no reading has seen, or when
 * nobody else is looking. */
#pragma once

#include <stddef.h>

#include "recording.h"

enum residency_moment {
    RESIDENCY_IN_PASSING,  /* The target pays for it. */
    RESIDENCY_WATCHING,    /* Another process does. */
    RESIDENCY_NEAR_LIMIT,  /* The same, and the OOM killer may come before the next reading. */
    RESIDENCY_LAST_CHANCE, /* Memory is about to be released, or someone has asked. */
};

struct residency_source {
    struct rec_header *header;
    const char *folder; /* /proc/PID/ */
    bool is_own_process;
    /* Where the range with this id is mapped, for writing; NULL if there is none. */
    struct rec_range *(*range_at)(void *context, uint32_t id);
    void *context;
};

/* Whether RSS, as header->latest has it, calls for a reading, and the time for one can be spared.
 * If so, returns the budget that pays for it; else REC_BUDGETS. */
enum rec_budget residency_due(struct rec_header *header, enum residency_moment moment);

void residency_read(const struct residency_source *source, enum rec_budget budget);
