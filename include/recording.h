/* The recording: a file that the target maps and counts in, valid at any instant.
 *
 *   header | text | epochs | handover | chunks ...
 *
 * Chunks, and all that they hold, are named by their offset from the first chunk. An item is filled
 * in before the length that shows it is raised. Only the build that wrote a recording need read it,
 * so any change here raises REC_VERSION.
 *
 * "By" names who writes the fields that follow. The owner is the process whose recording it is. */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "rec_mappings.h"

#define REC_MAGIC "massline record"

enum {
    REC_VERSION = 11,
    REC_HEADER_SIZE = 4096,
    REC_HEAP_WORDS = 32,
    REC_HANDOVER_SIZE = 20480,
    REC_CHUNK_ALIGNMENT = 4096,
    REC_MAX_DEPTH = 1024,
    REC_MAX_EPOCHS = 1 << 16,
    REC_MAX_LABELS = 10000,
    REC_SIZE_BUCKETS = 65,
    REC_NEAR_PEAK_FRACTION = 16,
    REC_LIBRARY_RESIDENT_BYTES = 640 << 10, /* Its code and libunwind's; a part of own_file. */
    REC_PYTHON_VERSION_SIZE = 28,
};

/* A stamp says when a row was last touched, and whose it is. From the top: the open epoch, the
 * thread that allocated the row's blocks, and how many peaks the heap had had. */
enum { REC_EPOCH_SHIFT = 47, REC_THREAD_SHIFT = 30 };
#define REC_PEAKS_MASK ((UINT64_C(1) << REC_THREAD_SHIFT) - 1)
#define REC_EPOCH_MASK (UINT64_MAX << REC_EPOCH_SHIFT)
#define REC_THREAD_MASK (~(REC_EPOCH_MASK | REC_PEAKS_MASK))

static inline uint32_t rec_stamp_thread(uint64_t stamp)
{
    return (uint32_t)((stamp & REC_THREAD_MASK) >> REC_THREAD_SHIFT);
}

/* Threads that have a record have even numbers. Any odd one stands for "(other threads)". */
enum {
    REC_THREAD_BASELINE, /* Its rows hold what a child inherited; their `frees` count the blocks. */
    REC_THREAD_OTHERS,
    REC_THREAD_INHERITED, /* Its rows hold the releases of those blocks. */
    REC_THREAD_FIRST = 4,
    REC_THREAD_LIMIT = 1 << (REC_EPOCH_SHIFT - REC_THREAD_SHIFT),
};

/* Memory as the kernel and the allocator see it, in bytes; 0 where it was not read. */
struct rec_gauges {
    _Atomic uint64_t rss_anonymous, rss_file, address_space; /* Without massline's share. */
    _Atomic uint64_t rss_shared;                             /* A part of rss_file. */
    _Atomic uint64_t own_rss, own_address_space;
    _Atomic uint64_t allocated, active, resident, retained; /* jemalloc's. */
    _Atomic uint64_t brk, arenas_kept;                      /* glibc's; see common/arena_gauge.h. */
    _Atomic uint64_t stacks;
};

/* The close of an epoch, which is a snapshot. Rows and the log hold its heap.
 * By whoever raised the header's epoch_stamp past it. */
struct rec_epoch {
    _Atomic uint64_t time_ns;   /* Since the start, and never 0 once the rest is written. */
    uint64_t quiet_since_ns;    /* When the program was last seen to be busy. */
    int64_t highest_live_bytes; /* The header's, as the epoch closed. */
    uint32_t label;             /* A REC_TEXT record, or 0. */
    uint32_t unused;
    struct rec_gauges gauges;
};

struct rec_failure {
    uint64_t size_bytes, time_ns, limit_bytes, own_bytes, address_space;
    int64_t live_bytes;
    uint32_t node, thread;
};

enum rec_failure_kind { REC_FAILED_FIRST, REC_FAILED_LARGEST, REC_FAILED_LAST, REC_FAILED_KINDS };
enum rec_how { REC_RUNNING, REC_EXITED, REC_EXITED_ABRUPTLY, REC_SIGNALLED, REC_DETACHED };
enum rec_exec { REC_NO_EXEC, REC_EXEC_FOLLOWED, REC_EXEC_SKIPPED };
enum rec_stop {
    REC_NOT_STOPPED,
    REC_NO_MEMORY,
    REC_NO_SPACE,
    REC_FILE_LIMIT,
    REC_OUT_OF_REACH,
    REC_SANDBOXED,
    REC_STOPS
};

enum rec_python { REC_NO_PYTHON, REC_PYTHON_READ, REC_PYTHON_REFUSED };

struct rec_ending {
    uint64_t time_ns;
    int32_t status;       /* The exit status, or the signal. */
    _Atomic uint32_t how; /* enum rec_how; written last. */
};

/* What was missed, and other rare events. */
enum rec_count {
    REC_UNKNOWN_FREES,
    REC_STALE_BLOCKS,
    REC_SKIPPED_CALLS,
    REC_FAILED_ALLOCATIONS,
    REC_FALLBACK_STACKS,
    REC_UNWINDER_MISMATCHES,
    REC_UNBALANCED_LEAVES,
    REC_NULL_NAMES,
    REC_DEEP_REGIONS,
    REC_LABELS,
    REC_PAUSES,
    REC_UNJUDGED_STACKS,
    REC_POOL_MISUSES,
    REC_POOL_CALLS_IGNORED,
    REC_COUNTS
};

/* The greatest height that the heap has fallen from, and how many such peaks there have been. */
union rec_high_water {
    struct {
        int64_t high;
        uint64_t peaks;
    };
    __extension__ unsigned __int128 both;
};

/* Under --sample: what one estimate of the live bytes says of the peak, over all moments so far. */
enum { REC_FLOOR_DEVIATIONS = 3 };

struct rec_peak_bounds {
    /* The highest that it has been less so many standard deviations, and one of those just then. */
    _Atomic int64_t floor, floor_deviation;
    _Atomic int64_t ceiling; /* The highest that its margin has reached. */
};

/* See preload/count/sampled_peak.h. */
struct rec_sampled_peak {
    _Atomic int64_t bytes;        /* The best estimate, at the moment that the rows have saved. */
    _Atomic int64_t latest_bytes; /* The same, at the last sampled call. */
    struct rec_peak_bounds plain, calibrated;
    _Atomic uint32_t has_begun;
};

struct rec_header {
    /* By the owner, before the file appears. */
    char magic[16]; /* Written last. */
    uint32_t version;
    /* Strings that end in NUL: the run's plan, the allocator, variables for %q, the command. */
    uint32_t text_bytes, variable_count;
    uint32_t epoch_capacity;
    uint64_t epochs_offset, chunks_offset;
    uint64_t handover_offset; /* Room for the commands that finish its relatives; or 0. */
    int32_t pid, parent_pid;
    uint64_t start_ns;   /* CLOCK_MONOTONIC. */
    uint32_t resolution; /* Epochs lie 1/resolution of the run so far apart. */
    uint32_t has_stacks;
    uint64_t attached_rss,
        attached_anonymous; /* What was resident before; 0 unless it was attached. */

    /* By the owner. */
    _Atomic uint64_t chunks_end;
    _Atomic uint64_t layout;            /* The address of its struct process_layout. */
    _Atomic uint64_t arena_size;        /* Of a thread's heap under glibc's allocator; else 0. */
    _Atomic int64_t mapped_block_bytes; /* Live in blocks that glibc mapped one by one. */
    _Atomic uint64_t heaps[REC_HEAP_WORDS]; /* See common/arena_gauge.h. */
    struct rec_ending exit;
    _Atomic uint32_t exec; /* enum rec_exec: the process is becoming exec_path. */
    _Atomic uint32_t stop; /* enum rec_stop */
    _Atomic uint32_t paused;
    char exec_path[256];
    char unpatched[200];   /* Why an allocator inside the program could not be patched. */
    char bypassed_by[256]; /* A module whose allocations do not reach the hooks. */
    _Atomic uint64_t counts[REC_COUNTS];
    struct rec_failure failures[REC_FAILED_KINDS];
    _Atomic int64_t inherited_bytes; /* -1 unless the process was forked. */
    _Atomic int64_t inherited_extra_bytes;
    _Atomic int64_t released_inheritance; /* The bytes of it that it has freed. */
    _Atomic int64_t added_bytes;          /* The most that it has held of its own. */
    _Atomic uint64_t peak_shortfall_bytes;
    int64_t earlier_peak_bytes; /* The most that it added in the images before this one. */
    /* Under --sample, the live total counts the allocator's own sizes of all blocks, if it can, and
     * may have been this far above the high-water mark. */
    _Atomic uint32_t live_is_estimated, peak_step_bytes;
    struct rec_sampled_peak sampled_peak;
    _Atomic uint64_t own_anonymous, own_file, own_address_space;
    _Atomic uint32_t is_in_memory;      /* The file is, so the kernel calls its pages shared. */
    _Atomic uint64_t unlockable_bytes;  /* What a failed mlockall would have needed. */
    _Atomic uint64_t used_ignore_fns;   /* Those that left a block out; see verdict_bit. */
    _Atomic uint32_t leak_check_is_off; /* As __lsan_is_turned_off last said. */
    _Atomic uint32_t python;            /* enum rec_python */
    char python_version[REC_PYTHON_VERSION_SIZE];

    /* By the process that reaped the owner, or detached from it. */
    struct rec_ending reaped;
    uint64_t
        reaped_peak_rss; /* wait4's: the highest of it and of any child that it reaped; or 0. */

    /* By the monitor. */
    _Atomic int32_t monitor_pid, monitor_file; /* It reads the gauges, and has the file open. */
    _Atomic uint64_t monitor_seen_ns;

    /* By the command that holds the file's write lock. */
    _Atomic uint32_t is_finished; /* Its files have been written. */

    /* By whichever descendant could not be profiled, with one atomic addition. */
    _Atomic uint64_t lost_children;

    /* By gauges_read, in whichever process last looked. No figure depends on another. */
    _Atomic uint64_t peak_rss;
    _Atomic uint64_t arenas_read_at_gap, arenas_due_ns;
    struct rec_gauges latest; /* The allocator's figures are by the owner. */
    /* The highest of those that were read while the live bytes were near this height. */
    struct rec_gauges peak_gauges;
    _Atomic int64_t peak_gauges_live_bytes;

    struct rec_mappings mappings;

    /* By the owner's threads. time_bytes lags the totals, and only spaces the epochs. */
    alignas(64) _Atomic uint64_t time_bytes, busy_at_ns;

    /* Raised by the owner's threads as they look at the clock, and taken by epoch_close. Only
     * charts use it, so a lost update does no harm. */
    _Atomic int64_t highest_live_bytes;

    /* By epoch_close, in whichever process wins its compare-and-swap. */
    _Atomic uint64_t next_time_bytes, next_time_ns;
    _Atomic uint32_t cuts_end; /* No later epoch has been a cut, so no later counts are logged. */
    _Atomic uint32_t cut_count;

    /* By the owner's threads: live bytes, counted from the fork in a child. See live.h. */
    alignas(128) _Atomic int64_t live_bytes;

    /* Every call reads these two, so they lie apart from the live total, which threads write often.
     */
    alignas(128) union rec_high_water high_water; /* By the owner's threads. */
    _Atomic uint64_t epoch_stamp; /* By epoch_close: the open epoch, shifted as in a stamp. */
};

static_assert(sizeof(struct rec_header) <= REC_HEADER_SIZE, "the text follows at a fixed place");

/* The process knows when it ended, and its reaper knows what finally came of that. */
static inline struct rec_ending rec_ending(const struct rec_header *header)
{
    uint32_t own = header->exit.how, reaped = header->reaped.how;
    const struct rec_ending *first = own != REC_RUNNING ? &header->exit : &header->reaped;
    return (struct rec_ending){first->time_ns,
                               reaped != REC_RUNNING ? header->reaped.status : first->status,
                               reaped == REC_SIGNALLED || own == REC_RUNNING ? reaped : own};
}

static inline bool rec_has_ended(const struct rec_header *header)
{
    return header->exit.how != REC_RUNNING || header->reaped.how != REC_RUNNING;
}

/* All that follows is by the owner: a chunk by the thread that claimed it, or under the lock. */
enum rec_chunk_kind {
    REC_CHUNK_NONE, /* A hole: look again REC_CHUNK_ALIGNMENT further on. */
    REC_CHUNK_NODES,
    REC_CHUNK_PLACES,  /* Records of modules, frames and texts. */
    REC_CHUNK_THREADS, /* Records of threads, pools, visits, calls and totals. */
    REC_CHUNK_ROWS,
    REC_CHUNK_LOG,
    REC_CHUNK_MAPPINGS, /* See rec_mappings.h. */
};

struct rec_chunk {
    uint32_t kind, size;
    _Atomic uint32_t used; /* From the chunk's start. */
    uint32_t first_id;     /* Nodes and rows are numbered on from this. */
};

/* A node is a stack: a frame, called from another node. Node 0 is the empty stack.
 * Most nodes have one child, so they are stored as chains of 32-bit words:
 *
 *   REC_NO_FRAME + the parent, a frame, its callee, ..., REC_NO_FRAME + a hint for the recorder
 *
 * and a node's id is the number of its frame's word. */
#define REC_NO_FRAME (UINT32_C(1) << 31)

enum { REC_NODE_GROUP = 1024, REC_ROW_GROUP = 64 }; /* A chunk's first_id is a multiple of this. */

enum rec_record_kind {
    REC_MODULE = 1,
    REC_FRAME,
    REC_TEXT,
    REC_REGION,
    REC_SOURCE,
    REC_LEAK_RULE, /* A struct rec_text: one line of __lsan_default_suppressions. */
    REC_THREAD,    /* From here on, they lie in chunks of the kind REC_CHUNK_THREADS. */
    REC_POOL,
    REC_VISITS,
    REC_CALLS,
    REC_TOTALS
};

/* A record's id is its offset divided by 8. A node's frame is a REC_FRAME, REC_SOURCE,
 * REC_REGION or REC_TEXT.
 */
struct rec_record {
    uint32_t kind, size;
};

struct rec_module {
    struct rec_record record;
    uint64_t bias;
    int64_t size_bytes, mtime_ns; /* -1 when the file was not looked at. */
    uint8_t is_massline, build_id_size, build_id[62];
    char path[];
};

struct rec_frame {
    struct rec_record record;
    uint64_t offset, function_offset;
    uint32_t module;         /* 0 outside any module. */
    uint32_t previous;       /* The module's frame before this one, or 0. */
    uint32_t callee, unused; /* See callees.h. */
};

struct rec_text {
    struct rec_record record;
    char text[];
};

/* A line of Python. */
struct rec_source {
    struct rec_record record;
    uint32_t function, file; /* REC_TEXT records. */
    uint32_t line, first_line;
};

#define REC_REGION_UNCHECKED "__lsan_disable"
#define REC_NOTE_CUT "(stack cut)"
#define REC_NOTE_OTHER_PAGES "(other mappings: program, libraries and stacks)"

struct rec_thread {
    struct rec_record record;
    uint32_t number;
    int32_t tid;
    char name[16];
};

/* By whoever holds the pools' lock. Past a thousand, pools share one whose address is 0. */
struct rec_pool {
    struct rec_record record;
    uint64_t address;
    uint32_t node, unused; /* The stack of its first piece. */
    int64_t pieces, used_bytes,
        unused_bytes; /* The last is what is left of the blocks that it carves from. */
    int64_t most_used_bytes, unused_bytes_then;
};

/* A resize counts as a free and an allocation. */
enum rec_call_kind { REC_CALL_ALLOCATES, REC_CALL_FREES, REC_CALL_MAPS, REC_CALL_KINDS };

/* All of one thread's visits to a region, with what it did in the regions inside that. */
struct rec_visits {
    struct rec_record record;
    uint32_t node;         /* The region, under those that it was entered from. */
    uint32_t is_forbidden; /* --abort-in names it. */
    uint64_t apart[7];     /* Keeps these off the cache line of another thread's. */
    uint64_t visits, calls[REC_CALL_KINDS];
    int64_t peak_low, peak_high; /* The most that one visit added lies between these. */
};

/* The calls that one thread made from one stack inside a region, where no row counts them all. */
struct rec_calls {
    struct rec_record record;
    uint32_t node;
    uint16_t kind, has_aborted;
    uint64_t count;
};

/* Above the node in a row's `node`. Under --sample, its grain: the variance of its bytes is at most
 * those bytes times so many sevenths of the interval. And whether it is a shared row. */
enum { REC_GRAIN_SHIFT = 28, REC_GRAINS = 7 };
#define REC_ROW_IS_SHARED (UINT32_C(1) << 31)

/* A part of what one thread allocated from `node`; readers add the parts up. A row is by that
 * thread. Other threads book their releases in a shared row, which is by whoever holds it.
 *
 * When its stamp is found to be old, it first saves `bytes`: in peak_bytes if there has been a
 * peak, and in the log if an epoch has closed. A count is written first, and the totals' last. */
struct rec_row {
    _Atomic uint64_t stamp;
    int64_t bytes;
    uint64_t allocated_bytes;
    uint32_t allocations, frees; /* Another row takes over before these can wrap. */
    union {
        uint32_t temporary;
        _Atomic uint32_t is_held; /* In a shared row. */
    };
    uint32_t node;
    int64_t peak_bytes;
};

enum rec_sum { REC_ALLOCATIONS, REC_FREES, REC_EXTRA, REC_TIME, REC_SUMS };

/* The resizes by which one row's large blocks grew. Each thread keeps those that add up to most. */
struct rec_regrowth {
    uint64_t row;
    int64_t outgrown_bytes, largest_bytes;
};

enum { REC_REGROWTHS = 16 };

/* What one thread has booked in all rows, saved just as a row's bytes are. */
struct rec_totals {
    struct rec_record record;
    uint64_t apart[7]; /* Keeps these off the cache line of another thread's. */
    _Atomic uint64_t stamp;
    int64_t now[REC_SUMS], at_peak[REC_SUMS];
    /* Under --sample all else is an estimate. These are exact, and are not saved. */
    uint64_t calls, called_bytes, samples;
    int64_t sizes[REC_SIZE_BUCKETS][2]; /* Allocations, and their bytes. */
    struct rec_regrowth regrowths[REC_REGROWTHS];
};

/* A log entry is LEB128 numbers: an id times REC_LOG_KINDS plus the kind, a first epoch, a count of
 * epochs, and the zigzag values that held as those epochs closed. The last two kinds are logged
 * only for a cut: an epoch that `snapshot` closed, to read the whole state at that instant. */
enum rec_log_kind {
    REC_LOG_BYTES,  /* A row's, unless they are 0. */
    REC_LOG_SUMS,   /* Of totals. */
    REC_LOG_COUNTS, /* A row's allocations, allocated bytes, frees and temporary blocks. */
    REC_LOG_SIZES,  /* Of totals. */
    REC_LOG_KINDS
};

enum { REC_ROW_COUNTS = 4, REC_MAX_LOG_VALUES = 2 * REC_SIZE_BUCKETS };

static inline unsigned rec_log_values(enum rec_log_kind kind)
{
    static const unsigned char values[] = {1, REC_SUMS, REC_ROW_COUNTS, REC_MAX_LOG_VALUES};
    return values[kind];
}
