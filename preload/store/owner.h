/* Whose recording this is, and in what state. A child has its parent's recording mapped, so every
 * write to a header starts here, and only the owner is given the real one. */
#pragma once

#include "include/recording.h"
#include "preload/os/wipe_on_fork.h"

enum owner_state {
    OWNER_UNSTARTED,
    OWNER_RECORDING,
    OWNER_STOPPED, /* The recording is this process's, but takes no more blocks. */
    OWNER_FORKED,  /* It is the parent's, and this process has none yet. */
    OWNER_PASSIVE, /* There is none. */
};

enum owner_state owner_state(void);

/* Recording or stopped. That also holds in a vfork child, which shares the owner's heap. */
bool owner_has_recording(void);

/* That, and the caller is the very process. What a vfork child does to itself is not the owner's.
 */
bool owner_is_caller(void);

/* Anyone but the owner gets a blank, which nobody reads and which has no room for epochs. */
struct rec_header *owner_header(void);

/* The header as it is mapped here, which in a child is still its parent's. */
const struct rec_header *owner_mapped_header(void);

/* Makes the header this process's, and starts recording unless its parent had stopped. */
void owner_take(struct rec_header *header);

/* Leaves the process with no recording. */
void owner_stand_down(void);

/* Marks the profile incomplete, and lets the program run on. */
void owner_stop(enum rec_stop cause);

/* While paused, only releases are recorded. Returns true if that is a change. */
bool owner_set_paused(bool paused);
bool owner_is_paused(void);

/* After a pause, the program may rightly free blocks that were never recorded. */
bool owner_has_been_paused(void);

/* For a child whose kernel has not wiped the page: emulators accept the request, and ignore it. */
void owner_notice_fork(int pid);

/* Changes with each recording, so that what was made for an earlier one can be told. */
unsigned owner_lineage(void);

bool owner_is_first_process(void);

/* A thread stays on the hot path only while this is what it last saw. It is 0 after a fork. */
HOT uint64_t owner_generation(void)
{
    return atomic_load_explicit(&wipe_on_fork.generation, memory_order_relaxed);
}

/* Sends every thread through the slow path once. */
void owner_new_generation(void);

/* Returns the count before. */
uint64_t owner_count(enum rec_count count);

uint64_t owner_time_ns(void);
