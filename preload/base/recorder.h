/* The state of the library in this process, and of the calling thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/run_plan.h"
#include "common/system_call.h"
#include "include/recording.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
#define HOT static inline __attribute__((always_inline))
#define EXPORT __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))

/* A frame pointer: the caller's own, then the return address. Taking it makes the hook keep one. */
typedef const uintptr_t *hook_frame;
#define HOOK_FRAME ((hook_frame)__builtin_frame_address(0))

enum recorder_status { UNSTARTED, RECORDING, STOPPED, PASSIVE };

struct address_range {
    uintptr_t start, end;
};

static inline bool range_holds(struct address_range range, uintptr_t address)
{
    return address - range.start < range.end - range.start;
}

/* Written at the start and after a fork, or under the lock. */
struct recorder {
    struct rec_header *header;
    uint64_t alignment_mask, admin_bytes; /* How Massif counts extra bytes. */
    uint32_t first_own_row;               /* Lower rows are an ancestor's. */
    bool tally_per_row, pages_as_heap, fast_unwinder;
    _Atomic enum recorder_status status;
    _Atomic bool paused, ever_paused;
    _Atomic bool filed;     /* The recording is a file, not yet just private memory. */
    _Atomic bool sandboxed; /* A seccomp filter may be in force: manage memory, and no more. */
    int pid;
    uintptr_t page_size;
    struct address_range own_code, loader_code;
    struct run_plan *plan;
};

#if defined(__x86_64__)
enum { LARGEST_PAGE_SIZE = 4096 };
#else
enum { LARGEST_PAGE_SIZE = 65536 };
#endif

/* The kernel zeroes this page in a child, however that was forked. */
struct wiped_on_fork {
    /* Changes whenever threads must leave the hot path: a pause, a stop, an unloaded library. */
    alignas(LARGEST_PAGE_SIZE) _Atomic uint64_t generation;
    alignas(64) _Atomic uint32_t lock;
};

struct this_thread {
    uint64_t generation; /* Equals the page's only while `writer` is ready to record. */
    hook_frame busy;     /* The hook that is under way, or NULL. */
    struct writer *writer;
    unsigned lock_depth;
    bool bootstrapping; /* Allocations are massline's own: serve them from the static arena. */
};

extern INTERNAL struct recorder recorder;
extern INTERNAL struct wiped_on_fork wiped;
extern INTERNAL _Thread_local struct this_thread this_thread;

/* Sends every thread through the slow path once. */
void recorder_new_generation(void);

/* Marks the profile incomplete, and lets the program run on. */
void recorder_stop(enum rec_stop cause);

static inline uint64_t recorder_count(enum rec_count count)
{
    return atomic_fetch_add_explicit(&recorder.header->counts[count], 1, memory_order_relaxed);
}

static inline uint64_t recorder_time_ns(void)
{
    return monotonic_ns() - recorder.header->start_ns;
}

/* The one lock, for all that is rare. It nests, sleeps, and blocks signals while it is held, so no
 * handler can jump out with it. Never call the allocator or the loader under it. */
void recorder_lock(void);
void recorder_unlock(void);

/* Writes "massline: " and the two texts as a line on stderr. */
void recorder_say(const char *text, const char *more);
