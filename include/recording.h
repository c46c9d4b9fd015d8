/* The recording: a file that the target maps and counts in, valid at any instant.
 *
 *   header | text | epochs | chunks ...
 *
 * Chunks, and all that they hold, are named by their offset from the first chunk. A writer fills
 * in an item before it raises the length that shows it. Only the build that wrote a recording
 * need read it, so any change here raises REC_VERSION. */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#define REC_MAGIC "massline record"

enum {
    REC_VERSION = 1,
    REC_HEADER_SIZE = 4096,
    REC_CHUNK_ALIGNMENT = 4096,
    REC_MAX_DEPTH = 1024,
    REC_MAX_EPOCHS = 1 << 16,
    REC_MAX_LABELS = 10000,
    REC_SIZE_BUCKETS = 65,
    REC_WORTH_KEEPING_BYTES = 1 << 20, /* What a child must add to get files by default. */
};

/* A stamp says when a row was last touched: the epoch, above the heap's highest level so far. */
enum { REC_EPOCH_SHIFT = 47 };
#define REC_HIGH_MASK ((UINT64_C(1) << REC_EPOCH_SHIFT) - 1)

/* Memory as the kernel and the allocator see it, in bytes; 0 where it was not read. */
struct rec_gauges {
    _Atomic uint64_t rss_anonymous, rss_file, address_space; /* Without massline's share. */
    _Atomic uint64_t own_rss, own_address_space;
    _Atomic uint64_t allocated, active, resident, retained; /* jemalloc's. */
    _Atomic uint64_t brk;                                   /* glibc's. */
    _Atomic uint64_t stacks;
};

/* The close of an epoch, which is a snapshot. Rows and the log hold its heap. */
struct rec_epoch {
    _Atomic uint64_t time_ns; /* Since the start, and never 0 once the rest is written. */
    uint64_t quiet_since_ns;  /* When the program was last seen to be busy. */
    uint32_t label;           /* A REC_TEXT record, or 0. */
    uint32_t unused;
    struct rec_gauges gauges;
};

struct rec_failure {
    uint64_t size_bytes, time_ns, limit_bytes, own_bytes, address_space;
    int64_t live_bytes;
    uint32_t node, thread;
};

enum rec_failure_kind { REC_FAILED_FIRST, REC_FAILED_LARGEST, REC_FAILED_LAST, REC_FAILED_KINDS };
enum rec_ending { REC_RUNNING, REC_EXITED, REC_EXITED_ABRUPTLY, REC_SIGNALLED };
enum rec_exec { REC_NO_EXEC, REC_EXEC_FOLLOWED, REC_EXEC_SKIPPED };
enum rec_stop { REC_NOT_STOPPED, REC_NO_MEMORY, REC_NO_SPACE, REC_FILE_LIMIT, REC_SANDBOXED };

/* What was missed, and other rare events. */
enum rec_count {
    REC_UNKNOWN_FREES,
    REC_STALE_BLOCKS,
    REC_SKIPPED_CALLS,
    REC_FAILED_ALLOCATIONS,
    REC_FALLBACK_STACKS,
    REC_UNWINDER_MISMATCHES,
    REC_LOST_CHILDREN,
    REC_UNBALANCED_LEAVES,
    REC_NULL_NAMES,
    REC_DEEP_REGIONS,
    REC_LABELS,
    REC_PAUSES,
    REC_COUNTS
};

/* Live bytes, counted from the fork in a child, and their maximum. They change as one. */
union rec_level {
    struct {
        int64_t total, high;
    };
    __extension__ unsigned __int128 both;
};

struct rec_header {
    char magic[16]; /* Written last. */
    uint32_t version;
    /* Strings that end in NUL: the run's plan, the allocator, variables for %q, the command. */
    uint32_t text_bytes, variable_count;
    uint32_t epoch_capacity;
    uint64_t epochs_offset, chunks_offset;
    int32_t pid, parent_pid;
    uint64_t start_ns;   /* CLOCK_MONOTONIC. */
    uint32_t resolution; /* Epochs lie 1/resolution of the run so far apart. */
    uint32_t has_stacks;

    _Atomic uint64_t chunks_end;
    _Atomic uint32_t ending; /* enum rec_ending */
    int32_t status;          /* The exit status, or the signal. */
    uint64_t end_ns;
    _Atomic uint32_t exec; /* enum rec_exec: the process is becoming exec_path. */
    _Atomic uint32_t stop; /* enum rec_stop */
    _Atomic uint32_t paused;
    _Atomic uint32_t is_finished; /* Its files have been written. */
    _Atomic int32_t keeper_pid;   /* The launcher that reads the gauges; -1 once it has let go. */
    _Atomic uint64_t keeper_seen_ns;
    char exec_path[256];
    char bypassed_by[256]; /* A module whose allocations do not reach the hooks. */
    _Atomic uint64_t counts[REC_COUNTS];
    struct rec_failure failures[REC_FAILED_KINDS];
    int64_t inherited_bytes; /* -1 unless the process was forked. */
    _Atomic int64_t added_bytes;
    _Atomic uint64_t peak_shortfall_bytes;
    _Atomic uint64_t own_anonymous, own_file, own_address_space;
    _Atomic uint64_t peak_rss;
    struct rec_gauges latest; /* Any sampler writes it, a figure at a time. */

    alignas(64) _Atomic uint64_t time_bytes; /* Lags the tallies; only spaces the epochs. */
    _Atomic uint64_t next_time_bytes, next_time_ns, busy_at_ns;

    alignas(128) union rec_level level;

    /* Every call reads these two, so they lie apart from the level, which threads write often. */
    alignas(128) _Atomic uint64_t epoch_stamp; /* The open epoch, shifted as in a stamp. */
    _Atomic int64_t high;                      /* The level's. */
};

static_assert(sizeof(struct rec_header) <= REC_HEADER_SIZE, "the text follows at a fixed place");

enum rec_chunk_kind {
    REC_CHUNK_NONE, /* A hole: look again REC_CHUNK_ALIGNMENT further on. */
    REC_CHUNK_NODES,
    REC_CHUNK_PLACES,  /* Records of modules, frames and texts. */
    REC_CHUNK_THREADS, /* Records of threads and sizes. */
    REC_CHUNK_ROWS,    /* Rows and tallies, from byte 64. */
    REC_CHUNK_LOG,
};

struct rec_chunk {
    uint32_t kind, size;
    _Atomic uint32_t used; /* From the chunk's start. */
    uint32_t first_node;
};

/* A stack: a frame, called from the stack `parent`. Node 0 is the empty stack. */
struct rec_node {
    uint32_t parent, frame;
};

enum { REC_NODES_PER_CHUNK = 512 }; /* Of ids; the chunk's header takes the room of the last two. */

enum rec_record_kind { REC_MODULE = 1, REC_FRAME, REC_TEXT, REC_REGION, REC_THREAD, REC_SIZES };

/* A record's id is its offset divided by 8. A node's frame is a REC_FRAME, REC_REGION or REC_TEXT.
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
    uint32_t module, unused; /* 0 outside any module. */
};

struct rec_text {
    struct rec_record record;
    char text[];
};

#define REC_NOTE_CUT "(stack cut)"
#define REC_NOTE_OTHER_PAGES "(other mappings: program, libraries and stacks)"

enum { REC_THREAD_INHERITED, REC_THREAD_OTHERS, REC_THREAD_FIRST };

struct rec_thread {
    struct rec_record record;
    uint32_t number;
    int32_t tid;
    char name[16];
};

struct rec_sizes {
    struct rec_record record;
    uint64_t apart[7]; /* Keeps one writer's buckets off its neighbour's cache line. */
    struct {
        uint64_t allocations, bytes;
    } buckets[REC_SIZE_BUCKETS];
};

/* The writer of the rows that hold what a child inherited; their `allocations` are live blocks. */
enum { REC_WRITER_BASELINE };

/* One writer's share of what `thread` allocated from `node`. Its id is its offset divided by 64.
 * When its stamp is found to be old, it first saves `bytes`: in peak_bytes if the high has risen,
 * and in the log if the epoch has. */
struct rec_row {
    uint32_t node;
    uint16_t thread, writer;
    _Atomic uint64_t stamp;
    int64_t bytes, peak_bytes;
    uint64_t allocations, allocated_bytes, frees, temporary;
};

#define REC_TALLY_MARK UINT32_MAX

enum rec_sum { REC_BLOCKS, REC_EXTRA, REC_TIME, REC_SUMS };

/* The rest of a snapshot's figures, saved just as a row's bytes are. There is one for each writer,
 * or, under --ignore-fn, one just after each row. */
struct rec_tally {
    uint32_t mark; /* REC_TALLY_MARK, where a row has its node. */
    uint32_t row;  /* 0 for a writer's. */
    _Atomic uint64_t stamp;
    int64_t now[REC_SUMS], at_peak[REC_SUMS];
};

static_assert(sizeof(struct rec_row) == 64 && sizeof(struct rec_tally) == 64, "one cache line");

/* A log entry is LEB128 numbers: the id, a first epoch, a count of epochs, and the zigzag values
 * (one for a row, REC_SUMS for a tally) that held as those epochs closed. The id is doubled, plus
 * one for a tally. Zeros are not logged. */
enum { REC_MAX_LOG_ENTRY = 5 + 3 + 3 + 10 * REC_SUMS };
