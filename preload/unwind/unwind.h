/* Turns the calling thread's stack into a node. Stacks are only ever read. */
#pragma once

#include "preload/unwind/memo.h"
#include "preload/unwind/tree.h"

enum { MAX_REGION_DEPTH = 64 };

struct regions {
    uint32_t depth;                       /* May pass the limit; deeper ones are not shown. */
    uint32_t nodes[MAX_REGION_DEPTH + 1]; /* By depth, so the first is the empty stack. */
};

HOT uint32_t regions_shown(const struct regions *regions)
{
    return regions->depth < MAX_REGION_DEPTH ? regions->depth : MAX_REGION_DEPTH;
}

/* Where the frames of a walk lie, from the innermost. */
struct positions {
    uint32_t count;
    struct position {
        uintptr_t sp, ip;
    } items[REC_MAX_DEPTH];
};

/* One thread's. */
struct unwinder {
    struct memo memo;
    struct last_walk *last_walk;
    uint32_t root_node; /* The innermost region, or 0. */
    enum callee callee; /* Set only during unwind_call. */
    struct tree_pen pen;
    struct regions regions;
    struct mixer *mixer;         /* Under --python; else NULL. */
    struct positions *positions; /* Likewise. libunwind_walk fills them. */
};

/* `watch` is told the link map of each module that a stack passes through. When the loader frees
 * that, frames_forget_module must be called. */
bool unwind_start(bool (*watch)(uintptr_t link_map));

/* What puts an interpreter's frames among the native ones. */
struct interpreter_stacks {
    bool (*prepare)(struct unwinder *unwinder); /* Gives it a mixer; false if memory has run out. */
    void (*forget)(struct unwinder *unwinder);
    uint32_t (*unwind)(struct unwinder *unwinder, hook_frame frame);
};

/* Must come before the first unwinder is prepared. */
void unwind_with_interpreter(const struct interpreter_stacks *stacks);

/* False when memory has run out. */
bool unwinder_prepare(struct unwinder *unwinder);

/* For when what it remembers no longer holds: a library has gone, or a call was left half done. */
void unwinder_forget(struct unwinder *unwinder);

/* The stack from the hook's caller outwards, by the way that --unwinder names. */
uint32_t unwind(struct unwinder *unwinder, hook_frame frame);

/* Two stacks for each place that resizes are of use only to the leak check. */
enum callee unwind_merged_callee(enum callee of_null);

HOT enum callee unwind_recorded_callee(enum callee callee)
{
    return likely(callee < CALLEE_REALLOC_OF_NULL) ? callee : unwind_merged_callee(callee);
}

/* As unwind, with an innermost frame that says which function it called. */
HOT uint32_t unwind_call(struct unwinder *unwinder, hook_frame frame, enum callee callee)
{
    unwinder->callee = unwind_recorded_callee(callee);
    uint32_t node = unwind(unwinder, frame);
    unwinder->callee = NO_CALLEE;
    return node;
}

/* As unwind, but with no Python frames. */
uint32_t unwind_natively(struct unwinder *unwinder, hook_frame frame);

/* What the last call of that depended on, for the memo. */
struct checks unwinder_checks(const struct unwinder *unwinder);

/* For --unwinder=check: counts a mismatch unless libunwind finds this stack too. */
void unwind_compare(struct unwinder *unwinder, hook_frame frame, uint32_t node);

/* The node under which a stack hangs when its outer frames are unknown. */
uint32_t unwinder_cut_root(struct unwinder *unwinder);

/* Must come between a change to `regions` and the next stack. */
void unwinder_show_regions(struct unwinder *unwinder);
