/* A writer: all that one thread needs to record on its own. It outlives the thread, because libc
 * still frees memory after every destructor, and passes to a new thread once the kernel says that
 * the old one is gone. Only its thread touches it, but for the fields marked. */
#pragma once

#include <pthread.h>

#include "preload/record/store.h"

enum { MAX_REGION_DEPTH = 64 };

struct row_index {
    struct row_key *keys;
    uint32_t mask, count;
};

struct regions {
    uint32_t depth; /* May pass the limit; deeper ones are not shown. */
    uint32_t nodes[MAX_REGION_DEPTH];
};

struct writer {
    struct trail *trail;
    int64_t credit; /* Bytes of Massif time until the next look at the clock. */
    struct rec_tally *tally;
    struct rec_sizes *sizes;
    uintptr_t newest_block;
    uint32_t recent_node, recent_row;
    uint32_t root_node; /* The innermost region, or 0. */
    uint16_t number, thread;
    _Atomic int64_t
        unpublished; /* Live bytes not yet in the level; massline_current_bytes reads it. */
    int64_t slack;   /* How far `unpublished` may go, either way. */
    uint64_t calls;  /* Since there have been threads. */

    uint32_t tally_id;
    uint64_t publications;
    bool is_busy;
    int64_t granted_credit, stride_bytes;
    uint64_t unpublished_time, ticked_ns;
    uint64_t generation;
    struct stream rows, log, nodes;
    struct row_index index;
    struct regions regions;
    uintptr_t checked_arena;

    /* Under the lock. */
    struct writer *next;
    int tid;
    pthread_t handle;
    struct rec_thread *identity; /* NULL while it shares one. */
};

/* Returns the calling thread's writer, giving it one if need be; NULL if that fails. */
struct writer *writer_claim(void);

/* Gives an empty writer its streams and tally. */
bool writer_prepare(struct writer *writer, uint16_t number);

void writers_rename(pthread_t handle, const char *name);
int64_t writers_unpublished_bytes(void);
unsigned writers_count(void);

/* The parent's writers point into its recording, so a child drops them all. */
void writers_after_fork(void);
