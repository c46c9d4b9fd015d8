/* All that one thread needs to record on its own. It outlives the thread, because
 * libc still frees memory after every destructor, and passes to a new thread once the kernel says
 * that the old one is gone. Only its thread touches it, but for the fields marked. */
#pragma once

#include <pthread.h>

#include "preload/count/live.h"
#include "preload/unwind/unwind.h"
#include "process_layout.h"

enum { RECENT_SHARED_ROWS = 128 };

/* When its thread next looks at the clock; see timeline.h. */
struct pace {
    int64_t stride_bytes, published_time;
    int64_t spare_credit; /* What may be granted with no more than a look at the clock. */
    uint64_t ticked_ns;
};

/* Bytes until the next that --sample picks, in two parts, since a large block is always taken. */
struct sampler {
    uint64_t countdown, beyond_countdown;
    uint64_t passed_bytes; /* Of the last call that a quick path counted. */
    uint64_t state;        /* Of its random numbers; 0 before the first. */
};

struct thread_state {
    /* What every call uses. */
    uint64_t generation;     /* The owner's, only while it is ready to record. */
    _Atomic hook_frame busy; /* The hook that is under way, or NULL. Other threads read it. */
    uint64_t thread_stamp;   /* Its thread's number, shifted as in a stamp. */
    struct rec_totals *totals;
    int64_t credit; /* Bytes of Massif time until the next look at the clock. */
    uintptr_t newest_block;
    uint64_t alignment_mask, admin_bytes_and_one; /* How Massif counts extra bytes. */
    struct live_share live;
    struct sampler sampler;
    struct unwinder unwinder;

    unsigned lineage;
    uint64_t unwinder_generation;
    uint64_t ready_generation; /* What `generation` would be, if it were in no region. */
    uint32_t totals_id;
    struct pace pace;
    struct stream rows, log;
    struct id_table row_index;
    int64_t rows_checked_at; /* Its count of allocations when worn rows last left the memo. */
    struct {
        uint32_t origin, shared;
    } recent_shared[RECENT_SHARED_ROWS];
    uintptr_t checked_arena;
    struct visitor *visitor; /* NULL until it needs one; see regions/regions.h. */

    /* Under the lock. */
    struct thread_state *next;
    pthread_mutex_t life; /* Robust, and held by its thread: the kernel marks it when that ends. */
    pthread_t handle;
    int thread_id; /* In the place of `life`, in an attached process; else 0. */

    struct rec_thread *identity; /* NULL while it is one of the "other threads". */
};

/* Never NULL. Until the thread has one of its own, it is a stand-in that is always busy, and is
 * never written. After a fork, it may be left from the parent's recording. */
extern INTERNAL _Thread_local struct thread_state *this_thread;

/* The calling thread's thread state in this recording, or NULL. */
struct thread_state *thread_state_current(void);

/* The frame of the calling thread's hook, or NULL. */
hook_frame thread_state_hook_under_way(void);

/* Gives it a thread state. NULL if that fails. The caller holds the lock. */
struct thread_state *thread_state_claim(void);

/* The recording's first thread state, if that is its only one. Under the lock. */
struct thread_state *thread_states_only_one(void);

/* True for the number of a thread that ran before the fork. */
bool thread_states_is_ancestor(uint32_t thread);

struct thread_state *thread_state_stand_in(void);
void thread_states_describe(struct process_layout *layout);

void thread_states_rename(pthread_t handle, const char *name);

/* In a child that has no file yet, these two leave out what it inherited. */
int64_t thread_states_live_bytes(void);
int64_t thread_states_peak_bytes(void);

/* The parent's thread states point into its recording, so a child drops them all. */
void thread_states_after_fork(void);
