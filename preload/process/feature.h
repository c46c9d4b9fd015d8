/* How a feature takes part in the life of a process. The core names no feature: it announces these
 * events to all that hooks/features.c lists, in that order. A feature fills in those that it needs.
 * None is on the quick paths. */
#pragma once

#include "callees.h"
#include "preload/count/blocks.h"
#include "preload/os/basics.h"
#include "process_layout.h"

struct old_block;
struct thread_state;

struct feature {
    /* The start, which may be inside the program's first malloc. An attach has only `start`. */
    bool (*declines)(void); /* The options are known. True if this process is to go unrecorded. */
    void (*prepare)(void);  /* The recording is about to be opened. */
    void (*start)(void);    /* It is open, and `entries` may still be wrapped. */
    void (*started)(void);  /* All hooks are ready to be called. */

    /* The library's constructor, where libc may be used. The first comes even with no recording. */
    void (*loaded)(void);
    void (*ready)(hook_frame frame);

    void (*forked)(void);  /* A child's recording has begun. The lock is held. */
    void (*inherit)(void); /* The child gets its file: pass what it holds to ledger_inherit. */
    void (*epoch)(void);   /* A snapshot is about to be taken: update the header's gauges. */
    void (*ending)(hook_frame frame);
    void (*last_look)(void); /* The heap falls from a new height, or the process is ending. */

    /* For recorded blocks of REC_RANGED_BLOCK_BYTES or more, while the caller holds them. */
    void (*large_block_begins)(uintptr_t address, struct block block);
    void (*large_block_ends)(uintptr_t address, uint64_t size);

    /* Around each call to the allocator, in a run that selects no blocks. `block` is the one that
     * the call leaves live, or NULL. */
    void (*before_release)(struct thread_state *self, void *block);
    void (*after_allocator)(struct thread_state *self, void *block, hook_frame frame);

    /* A thread that is inside a region has freed `old`, allocated `block`, or both. The call is
     * booked, and its hook is about to end. Only the first feature that has this hears of it. */
    void (*call_in_region)(struct thread_state *self, const struct old_block *old,
                           const void *block, uint64_t size, hook_frame frame);
    void (*mapping_made)(struct thread_state *self, hook_frame frame); /* By the program. */

    /* Tells an inspection where the feature's tables are. */
    void (*describe)(struct process_layout *layout);

    /* A block that was given to blocks_watch, by any feature, is about to be freed or moved. */
    void (*watched_block_ends)(struct thread_state *self, uintptr_t address);

    /* A program's own operator new or delete was called. True if the feature has made the call and
     * recorded it, and has left its result in `result`. */
    bool (*takes_own_operator)(void *original, bool is_delete, const uintptr_t *arguments,
                               hook_frame frame, enum callee callee, uintptr_t *result);

    /* For a patched function that is no allocator's: the pointer to jump through; else NULL. */
    void *const *(*route)(const char *name);

    /* Undoes what the feature changed in the program. It must call `reset`, which puts all the
     * library's variables back, and may keep on its stack what has to outlast that. */
    void (*detach)(void (*reset)(void));
};

/* Ends with NULL. */
extern INTERNAL const struct feature *const features[];

#define FOR_EACH_FEATURE(each, event)                                                              \
    for (const struct feature *const *(each) = features; *(each); (each)++)                        \
        if ((*(each))->event)

/* As in FEATURES_ANNOUNCE(ending, (frame)). */
#define FEATURES_ANNOUNCE(event, arguments)                                                        \
    do {                                                                                           \
        FOR_EACH_FEATURE (each, event)                                                             \
            (*each)->event arguments;                                                              \
    } while (0)
