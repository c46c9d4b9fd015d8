/* Named regions: what each thread does to the heap while it is inside them.
 *
 * Entering and leaving only push and pop a visit. A thread that is inside a region fails the guard,
 * so the usual quick paths know nothing of regions. Its commonest calls have quick paths of their
 * own in this folder, and the general path announces the rest. Every call updates the recording at
 * once, so a visit need not end to count. */
#pragma once

#include <string.h>

#include "include/massline.h"
#include "preload/process/guard.h"

enum { RECENT_REGION_BITS = 6 };

/* The present stay of a thread in a region. */
struct visit {
    struct rec_visits *record; /* NULL when room has run out. */
    uint64_t calls[REC_CALL_KINDS];
    /* Bytes allocated less bytes freed. The two differ once a block of unknown size is freed. */
    int64_t added_low, added_high;
    int64_t peak_low, peak_high;
};

/* A region that was entered from `parent`. It is found by the address of the caller's text, which
 * may hold another name next time. */
struct recent_region {
    uint64_t generation; /* The owner's, so a fork or a pause makes this stale. */
    const char *name;    /* The recording's copy; or the caller's text, if that cannot change. */
    struct rec_visits *record;
    uint32_t parent, node;
};

/* One thread state's. Its visits are parallel to the unwinder's regions. */
struct visitor {
    struct recent_region recent[1 << RECENT_REGION_BITS];
    struct visit visits[MAX_REGION_DEPTH];
    struct id_table records_of_regions, records_of_calls;
};

/* The thread's depth in its loose region, or 0. That one ends when regions_leave_loose says so, and
 * need not nest with the others. */
extern INTERNAL _Thread_local uint32_t regions_loose_depth;

HOT struct recent_region *recent_region(struct visitor *visitor, const char *name, uint32_t parent)
{
    return &visitor->recent[((uint32_t)(uintptr_t)name + parent) * 0x61C88647U >>
                            (32 - RECENT_REGION_BITS)];
}

/* A signal handler may allocate at any instant, so the steps are kept in order. */
HOT void begin_visit(struct thread_state *self, uint32_t node, struct rec_visits *record)
{
    struct regions *regions = &self->unwinder.regions;
    uint32_t depth = regions->depth;
    self->visitor->visits[depth] = (struct visit){.record = record};
    regions->nodes[depth + 1] = node;
    keep_order();
    regions->depth = depth + 1;
    keep_order();
    hook_leave_quick_paths(self);
}

/* False if regions_enter has to do it. Unless `compares_text`, only a constant name is found. */
HOT bool regions_enter_quickly(const char *name, bool compares_text)
{
    struct thread_state *self = this_thread;
    const struct regions *regions = &self->unwinder.regions;
    if (unlikely(own_read(self->busy) || !self->visitor || regions->depth >= MAX_REGION_DEPTH))
        return false;
    uint32_t parent = regions->nodes[regions->depth];
    const struct recent_region *recent = recent_region(self->visitor, name, parent);
    if (unlikely(recent->generation != owner_generation() || recent->parent != parent ||
                 (compares_text ? !name || strcmp(recent->name, name) != 0 : recent->name != name)))
        return false;
    recent->record->visits++;
    begin_visit(self, recent->node, recent->record);
    return true;
}

/* The thread's next call still takes the general path, which is when its stacks get their root. */
HOT bool regions_leave_quickly(void)
{
    struct thread_state *self = this_thread;
    if (unlikely(own_read(self->busy) || self->unwinder.regions.depth <= regions_loose_depth))
        return false;
    self->unwinder.regions.depth--;
    return true;
}

/* These are called inside a hook. */
void regions_enter(struct thread_state *self, const char *name);
void regions_enter_loose(struct thread_state *self, const char *name);
void regions_leave_loose(struct thread_state *self);
bool regions_leave(struct thread_state *self); /* False if there is none to leave. */
struct massline_visit regions_read_visit(struct thread_state *self);
