/* The profile: one process's heap over time. Every reader yields it, and every writer and view
 * takes only this. Ids are indexes into its arrays. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"
#include "analyzer/model/importance.h"
#include "analyzer/model/inspection.h"
#include "analyzer/model/residency.h"
#include "analyzer/model/types.h"

/* A figure that was not measured: null in JSON, and never shown as 0. */
#define UNMEASURED ((int64_t)-1)

/* The code of the warning that a module's debug information is there, but of no use. */
#define UNREADABLE_DEBUG_INFO "debug_info_unreadable"

/* One loading of an ELF file. */
struct module {
    const char *path;
    const char *build_id; /* Lower-case hex, or NULL. */
    uint64_t bias;        /* Run-time address less the address in the file. */
    int64_t size_bytes;   /* With mtime_ns, identifies a file that has no build ID. */
    int64_t mtime_ns;
};

/* A place in the source. A frame has several where calls were inlined. */
struct location {
    const char *function; /* In Valgrind's spelling: bare where inlined. NULL when unknown. */
    const char *file;     /* As full as the debug information has it; NULL when unknown. */
    uint32_t line;        /* 0 when unknown. */
    /* These tell namesakes apart. Massif files and older profiles lack them. */
    uint32_t defining_line;
    const char *defining_file; /* Only of a function whose name other files may use too. */
    const char *qualified;     /* The function's name with its scopes. */
    const char
        *symbol; /* The function's, not demangled. Only a profile with an inspection stores it. */
};

enum frame_kind {
    FRAME_CODE,
    FRAME_REGION, /* A named region. These stand at the root of stacks, outermost first. */
    FRAME_NOTE,   /* A label in place of code: "(stack cut)", or Massif's threshold line. */
};

struct frame {
    enum frame_kind kind;
    uint32_t module;          /* NO_ID outside any module. */
    uint64_t offset;          /* Inside the call: run-time address less the module's bias. */
    uint64_t function_offset; /* Start of the .eh_frame function, likewise; else equals offset. */
    uint32_t first_location;  /* Innermost first. A region or note has one, holding its text. */
    uint32_t location_count;  /* 0 when nothing is known. */
    const char *callee;       /* The symbol of the allocation function that it called, or NULL. */
};

/* A stack is its innermost frame and the stack of that frame's caller. Stack 0 is the empty one;
 * for every other, caller < its own id. Stacks are whole: they run past main to _start.
 * Two ids may spell the same frames. */
struct stack {
    uint32_t caller;
    uint32_t frame;
};

struct thread {
    const char *name;
    int64_t tid; /* UNMEASURED for a group, such as "(inherited)" or "(other threads)". */
};

#define INHERITED_THREAD_NAME "(inherited)"

enum measure {
    MEASURE_PEAK_BYTES, /* Live at the instant of the peak. */
    MEASURE_LIVE_BYTES, /* Live at the end. */
    MEASURE_LIVE_BLOCKS,
    MEASURE_ALLOCATIONS,
    MEASURE_ALLOCATED_BYTES,
    MEASURE_FREES,
    MEASURE_TEMPORARY, /* Blocks freed before their thread's next allocation. */
    MEASURE_COUNT
};

/* All that one thread allocated from one stack. Blocks inherited through fork are live, but are
 * no allocations. */
struct site {
    uint32_t stack;
    uint32_t thread; /* NO_ID in a Massif file. */
    int64_t measures[MEASURE_COUNT];
    /* Under sampling, an estimate of B bytes of this site has a variance of at most B times this.
     * It is 0 for blocks that are always recorded, so a stack may have several sites. */
    uint32_t grain_bytes;
    enum site_kind kind;
    uint32_t type; /* One more than its index in `types`; 0 if it is not known. */
};

/* The resizes by which a site's blocks grew to 4 KiB or more. A site may have several of these. */
struct regrowth {
    uint32_t site;
    int64_t outgrown_bytes; /* The sum of the sizes before each. */
    int64_t largest_bytes;
};

/* A site's live bytes moved by this much since the previous snapshot that has_sites. */
struct change {
    uint32_t site;
    int64_t bytes;
} __attribute__((packed));

enum gauge {
    GAUGE_RSS,
    GAUGE_RSS_ANONYMOUS,
    GAUGE_RSS_FILE,
    GAUGE_ADDRESS_SPACE,
    GAUGE_OWN_RSS, /* massline's share, which the four above leave out. */
    GAUGE_OWN_ADDRESS_SPACE,
    GAUGE_ALLOCATOR_ALLOCATED, /* These four are jemalloc's own statistics. */
    GAUGE_ALLOCATOR_ACTIVE,
    GAUGE_ALLOCATOR_RESIDENT,
    GAUGE_ALLOCATOR_RETAINED,
    GAUGE_ALLOCATOR_BRK,  /* glibc: the size of its main arena. */
    GAUGE_ALLOCATOR_KEPT, /* glibc: resident in all its arenas, beyond the bytes requested. */
    GAUGE_RSS_SHARED,     /* A part of GAUGE_RSS_FILE. */
    GAUGE_MAPPED,         /* By the program itself. */
    GAUGE_COUNT
};

struct snapshot {
    int64_t time_ns; /* Either may be UNMEASURED in a Massif file. */
    int64_t time_bytes;
    int64_t heap_bytes, extra_bytes, stacks_bytes, blocks;
    int64_t highest_bytes;       /* The most heap seen since the snapshot before; or UNMEASURED. */
    int64_t gauges[GAUGE_COUNT]; /* Bytes, or UNMEASURED. */
    const char *label;           /* From massline_snapshot(), or NULL. */
    bool peak;
    bool detailed;  /* The Massif file gives it a tree. */
    bool has_sites; /* Its changes are known: always, but for a Massif snapshot with no tree. */
    size_t first_change, change_count;
};

/* The unit of the Massif file's time, and of charts. */
enum time_unit { TIME_MS, TIME_BYTES, TIME_INSTRUCTIONS };

/* The options of the run that shape trees and labels. */
struct settings {
    const char *description; /* Massif's "desc:" line: tool options as typed, or "(none)". */
    enum time_unit time_unit;
    int64_t depth;
    double threshold_percent;
    bool heap, pages_as_heap, stacks, demangle, show_below_main, read_inline_info;
    ARRAY(const char *) alloc_fns;
    ARRAY(const char *) ignore_fns; /* Already applied: their sites are gone. */
    ARRAY(const char *) fullpath_after;
};

enum ending { ENDED_UNKNOWN, ENDED_EXIT, ENDED_SIGNAL, ENDED_RUNNING };

struct ended {
    enum ending how;
    int status;           /* With ENDED_EXIT. */
    int signal;           /* With ENDED_SIGNAL. */
    bool destructors_ran; /* It left through exit(), not _exit() or a signal. */
};

struct warning {
    const char *code; /* Stable, in snake case. */
    const char *message;
    int64_t count;
};

/* A request that the allocator refused. */
struct failure {
    uint64_t size_bytes;
    uint32_t stack, thread;
    int64_t time_ns, live_bytes;
    int64_t limit_bytes; /* The lower of RLIMIT_AS and RLIMIT_DATA; UNMEASURED when unlimited. */
    int64_t own_bytes;   /* Address space that massline held just then. */
    bool tipped_by_massline; /* The request might have fitted without that. */
};

enum failure_kind { FAILURE_FIRST, FAILURE_LARGEST, FAILURE_LAST, FAILURE_KINDS };

/* Bucket 0 holds requests for 0 bytes, and bucket N those from 2^(N-1) to 2^N - 1. */
enum { SIZE_BUCKETS = 65 };

struct size_bucket {
    int64_t allocations, bytes;
};

/* One of the program's own, as massline_pool_alloc has told of it. */
struct pool {
    uint64_t address;                         /* 0 for all those past the first thousand. */
    uint32_t stack;                           /* Of its first piece. */
    int64_t pieces, used_bytes, unused_bytes; /* At the end. The last is the rest of its blocks. */
    int64_t most_used_bytes, unused_bytes_then;
};

/* A resize counts as a free and an allocation. */
enum region_call_kind { CALL_ALLOCATES, CALL_FREES, CALL_MAPS, CALL_KINDS };

/* Visits to a region, with all that their threads did meanwhile, in inner regions too. Several of
 * these may be of one region, such as one for each thread. */
struct region_visits {
    uint32_t stack; /* The region, under those that it was entered from. */
    int64_t visits, calls[CALL_KINDS];
    /* The most that one visit added lies between these. They differ only under sampling. */
    int64_t peak_low_bytes, peak_high_bytes;
};

/* Calls from one stack inside a region. An exact profile has its allocations among the sites, and a
 * sampled one has only each thread's first calls here. */
struct region_calls {
    uint32_t stack;
    enum region_call_kind kind;
    int64_t count;
    uint32_t aborted; /* 1 if --abort-in stopped the program at the last of them. */
};

/* Another process of the run, which has files or was to get them. */
struct other_process {
    int64_t pid;
    const char *program;
    int64_t added_bytes; /* As in struct importance. */
    /* Each is absolute, or lies beside this profile's file of that kind; or is NULL. */
    const char *json_file, *massif_file;
    int64_t lost_bytes; /* UNMEASURED without a verdict. */
};

/* With an interval, the figures of sites, snapshots and sizes are estimates. */
struct sampling {
    int64_t interval_bytes; /* 0 for an exact profile. */
    int64_t samples;
    int64_t allocations, allocated_bytes; /* Exact. */
    /* The most that the allocator's own sizes of all blocks came to, which the true peak cannot
     * pass; or UNMEASURED. */
    int64_t usable_peak_bytes;
    /* The true peak lies between these, 95 times in 100. Older profiles have them UNMEASURED. */
    int64_t peak_low_bytes, peak_high_bytes;
};

struct profile {
    ARRAY(const char *) command; /* A Massif file gives one item, the whole line. */
    int64_t pid, parent_pid;     /* Or UNMEASURED. */
    int64_t started_at_us;       /* Of the Unix epoch; or UNMEASURED. */
    const char *run_id;          /* Shared by the processes of one run; or NULL. */
    const char *allocator;       /* "glibc", "jemalloc", "tcmalloc", "mimalloc", a path; or NULL. */
    const char *written_by;      /* massline's version; NULL for Valgrind, and the first release. */
    struct ended ended;
    bool complete;
    bool is_private; /* Its files are to be readable by their owner alone. */
    struct settings settings;
    struct sampling sampling;

    /* Sums over the sites. Where one is UNMEASURED, that measure of every site is meaningless. */
    int64_t totals[MEASURE_COUNT];
    int64_t peak_shortfall_bytes; /* The true peak is at most this much higher; 0 is exact. */
    int64_t peak_rss_bytes;       /* Without massline's share. */
    /* In a first process with no whole run: the most heap that those with no file held at once. */
    int64_t small_processes_bytes;
    int64_t small_processes_low_bytes; /* And what they are certain to have held at once. */
    int64_t peak_rss_high_bytes;       /* A bound, for a process that ended with no last reading. */
    int64_t earlier_peak_bytes; /* Of the heap in the programs that it ran before this one. */
    int64_t memory_limit_bytes; /* Its cgroup's; UNMEASURED if it had none, or no launcher. */
    int64_t inherited_bytes;    /* Live at the fork that made this process. */
    int64_t attached_rss_bytes, attached_anonymous_bytes; /* Resident before an attach. */
    int64_t fallback_stacks;                              /* Stacks that libunwind walked. */
    int64_t failed_allocations; /* When positive, `failures` is filled in. */
    struct failure failures[FAILURE_KINDS];
    struct size_bucket sizes[SIZE_BUCKETS]; /* Measured when allocations are. */

    bool lists_others;                  /* Only a run's first process does, once it has ended. */
    ARRAY(struct other_process) others; /* Largest first. */
    struct whole_run *whole_run;        /* Likewise, if it had others and a launcher; or NULL. */
    struct inspection *inspection;      /* NULL unless the heap was inspected. */
    struct residency *residency;        /* NULL unless its pages were read. */
    struct mapped mapped;
    ARRAY(struct warning) warnings;
    ARRAY(struct module) modules;
    ARRAY(struct location) locations;
    ARRAY(struct frame) frames;
    ARRAY(struct stack) stacks;
    ARRAY(struct thread) threads;
    ARRAY(struct pool) pools;
    ARRAY(struct type) types;
    struct id_map type_numbers;                /* For profile_add_type. */
    ARRAY(struct region_visits) region_visits; /* Massif files and older profiles lack these two. */
    ARRAY(struct region_calls) region_calls;
    ARRAY(struct site) sites;
    ARRAY(struct regrowth) regrowths;
    ARRAY(struct snapshot) snapshots; /* In time order; at least one. */
    ARRAY(struct change) changes;

    struct massif_source *massif_source; /* What a Massif file said, verbatim; else NULL. */
    struct profile_storage *storage;
};

/* An empty profile: stack 0, Massif's default settings, and every figure UNMEASURED. */
struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* Returns the profile's own copy of the text; equal texts give one pointer. NULL gives NULL. */
const char *profile_text(struct profile *profile, const char *text);

/* Appends a FRAME_NOTE with this text, and returns its id. */
uint32_t profile_add_note_frame(struct profile *profile, const char *text);

/* Has the profile call release(object) when it is freed. */
void profile_adopt(struct profile *profile, void *object, void (*release)(void *object));

__attribute__((format(printf, 4, 5))) void profile_warn(struct profile *profile, const char *code,
                                                        int64_t count, const char *format, ...);

void profile_drop_warning(struct profile *profile, const char *code);

/* Appends a snapshot with no changes yet, whose times, blocks and gauges are UNMEASURED. */
struct snapshot *profile_add_snapshot(struct profile *profile);

/* Returns the snapshot marked as the peak, else the largest. It may have no sites. */
size_t profile_peak_snapshot(const struct profile *profile);

/* Returns the snapshot itself if it has sites, else the nearest whose sites hold anything; failing
 * that, the snapshot itself. */
size_t profile_nearest_tree(const struct profile *profile, size_t snapshot);

/* The symbol of the allocation function that the stack ends in, such as "_Znam"; or NULL. */
static inline const char *profile_callee(const struct profile *profile, uint32_t stack)
{
    return stack ? profile->frames.items[profile->stacks.items[stack].frame].callee : NULL;
}

/* The thread of the blocks that a forked process inherited, or NO_ID. */
uint32_t profile_inherited_thread(const struct profile *profile);

/* Moves site_bytes, indexed by site, from the previous snapshot's state to this one's. */
void profile_apply_changes(const struct profile *profile, size_t snapshot, int64_t *site_bytes);

/* Returns every site's live bytes at the snapshot. The caller frees it. */
int64_t *profile_site_bytes(const struct profile *profile, size_t snapshot);

/* False for a Massif file that massline did not write. */
static inline bool profile_tells_ending(const struct profile *profile)
{
    return !profile->massif_source || profile->written_by;
}

/* The message of the warning with this code, or NULL. */
const char *profile_warning(const struct profile *profile, const char *code);

/* True if it exited with status 0. */
static inline bool ended_cleanly(const struct profile *profile)
{
    return profile->ended.how == ENDED_EXIT && profile->ended.status == 0;
}

/* True if the program stopped without cleaning up, or has yet to stop. */
bool ended_abruptly(const struct profile *profile);

struct importance profile_importance(const struct profile *profile);

/* The largest of the run's other processes if that added more than this one; else NULL. */
const struct other_process *profile_larger_process(const struct profile *profile);
