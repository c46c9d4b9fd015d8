/* Which processes are worth their files. The library and the command both ask here. */
#pragma once

#include "common/run_plan.h"
#include "include/recording.h"

/* What a child must add by default: to its heap, or in mappings, which are often little used. */
enum { KEEP_POLICY_BYTES = 1 << 20, KEEP_POLICY_MAPPED_BYTES = 16 << 20 };

/* The most that the process has held of its own, as far as its header has been told. */
static inline int64_t keep_policy_added_bytes(const struct rec_header *header)
{
    int64_t added = header->added_bytes;
    int64_t high = __atomic_load_n(&header->high_water.high, __ATOMIC_RELAXED);
    return added > high ? added : high;
}

static inline bool keep_policy_keeps(const struct rec_header *header, const struct run_plan *plan)
{
    bool keeps_all = plan->options.trace_children != CHILDREN_AUTO;
    return header->pid == plan->root_pid || (keeps_all && header->exec != REC_EXEC_SKIPPED) ||
           keep_policy_added_bytes(header) >= KEEP_POLICY_BYTES || header->counts[REC_LABELS] ||
           header->counts[REC_FAILED_ALLOCATIONS] ||
           header->mappings.added_bytes >= KEEP_POLICY_MAPPED_BYTES;
}
