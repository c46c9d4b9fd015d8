/* How a call is added to the visits under way. The general path and the quick ones share it. */
#pragma once

#include "preload/calls/pipeline.h"
#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/regions/regions.h"

enum {
    /* Sampling is chosen to save the walks, so then only a thread's first calls of each kind in a
     * region get a stack. All are counted. */
    STACKS_WHEN_SAMPLING = 1000,
    GLIBC_MOST_PADDING = 64,
};

/* No address space holds this much, and sums of it are kept from wrapping. */
#define ANY_SIZE (INT64_C(1) << 60)

/* How one call moves the thread's bytes, at the least and at the most. */
struct step {
    int64_t low, high;
};

HOT int64_t at_least(int64_t value, int64_t least)
{
    return value > least ? value : least;
}

HOT struct step exact_step(int64_t bytes)
{
    return (struct step){bytes, bytes};
}

/* `usable` is the allocator's own size of the block, or 0 if it does not tell. */
HOT struct step step_of_unsampled_free(int64_t usable, bool is_glibc)
{
    if (!usable)
        return (struct step){-ANY_SIZE, 0};
    bool may_be_mapped = usable >= LARGE_BLOCK_BYTES || !(usable & ((int64_t)page_size - 1));
    int64_t padding = !is_glibc       ? usable
                      : may_be_mapped ? GLIBC_MOST_PADDING + (int64_t)page_size
                                      : GLIBC_MOST_PADDING;
    return (struct step){-usable, -at_least(usable - padding, 0)};
}

HOT struct visit *innermost_visit(const struct thread_state *self)
{
    return &self->visitor->visits[regions_shown(&self->unwinder.regions) - 1];
}

/* Counts the call in all the visits that are under way. True if one of them forbids it. */
HOT bool count_call(struct thread_state *self, enum rec_call_kind kind, struct step step)
{
    bool is_refused = false;
    struct visit *visits = self->visitor->visits;
    for (struct visit *visit = visits + regions_shown(&self->unwinder.regions); visit-- > visits;) {
        visit->calls[kind]++;
        visit->added_low += step.low;
        visit->added_high += step.high;
        if (kind == REC_CALL_FREES && unlikely(visit->added_low < -ANY_SIZE))
            visit->added_low = -ANY_SIZE;
        if (kind == REC_CALL_ALLOCATES) {
            visit->peak_low = at_least(visit->peak_low, visit->added_low);
            visit->peak_high = at_least(visit->peak_high, visit->added_high);
        }
        struct rec_visits *record = visit->record;
        if (unlikely(!record))
            continue;
        if (unlikely(!record->visits)) /* It began before a fork, or during a pause. */
            record->visits = 1;
        record->calls[kind]++;
        if (kind == REC_CALL_ALLOCATES) {
            record->peak_high = at_least(record->peak_high, visit->peak_high);
            record->peak_low = at_least(record->peak_low, visit->peak_low);
        }
        is_refused |= record->is_forbidden;
    }
    return is_refused;
}

/* Counts the free of a block of known size, with its stack. */
void regions_note_free(struct thread_state *self, uint64_t size, hook_frame frame);

/* Puts the quick paths for regions, if the options have any, before the usual ones. */
void regions_divert_calls(void);

extern INTERNAL const struct entries region_entries, region_entries_with_planes;
