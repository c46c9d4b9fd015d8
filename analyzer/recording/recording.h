/* An open recording. Its process may still be writing to it, and a file may be damaged, so every
 * offset in it is checked here. */
#pragma once

#include <sys/types.h>

#include "analyzer/base/array.h"
#include "analyzer/base/error.h"
#include "analyzer/model/importance.h"
#include "analyzer/model/profile.h"
#include "analyzer/symbols/symbolizer.h"
#include "common/recording_place.h"
#include "common/run_plan.h"
#include "include/recording.h"

struct recording {
    char *path; /* Links resolved. */
    int file;
    pid_t pid; /* As it was on opening; the process could name another in its header later. */
    bool is_writable;
    bool is_foreign; /* It is another user's, so its plan has been cleared of files and servers. */
    struct rec_header *header; /* Mapped together with the text and the epochs. */
    const struct rec_epoch *epochs;
    uint32_t epoch_capacity;
    uint64_t chunks_offset;
    char *chunks;
    uint64_t chunks_size; /* As of the last recording_refresh. */

    /* Of a process that was attached to, noted while it ran; otherwise its `pid` is 0. */
    struct perf_map_origin perf_map;

    struct run_plan *plan;
    char *text;
    size_t text_bytes;
    const char *allocator;
    ARRAY(char *) variables; /* Both end with NULL. */
    ARRAY(char *) command;

    /* For recording_observe: whether memory was running out when RSS was this high. */
    int64_t limit_seen_at_rss;
    bool is_near_limit;
};

/* NULL on failure. */
struct recording *recording_open(const char *path, struct error *error);
void recording_close(struct recording *recording);

/* Maps the chunks that have been added. Pointers into the old ones become invalid. */
bool recording_refresh(struct recording *recording, struct error *error);

/* False for a zombie too. */
bool process_exists(pid_t pid);

bool recording_process_runs(const struct recording *recording);

/* True once nothing more will be recorded that matters: the process has gone, or is exiting. */
bool recording_has_ended(const struct recording *recording);

/* True unless the process with the recording's id is seen not to be its writer. */
bool recording_may_be_here(const struct recording *recording);

/* The time of day, in microseconds of the Unix epoch, at a past monotonic time; UNMEASURED for one
 * that lies ahead, and so is another clock's. */
int64_t unix_time_us(uint64_t monotonic_time_ns);

struct importance recording_importance(const struct recording *recording);

/* False once the file has been removed. */
bool recording_is_linked(const struct recording *recording);

/* Where an inspection at exit leaves what it saw. The caller frees it. */
char *recording_heap_path(const struct recording *recording);

/* Removes the recording, any link to it, and the file at recording_heap_path. */
void recording_remove(const struct recording *recording);

/* The written part of a chunk, after its header. */
struct chunk_view {
    enum rec_chunk_kind kind;
    uint64_t offset;     /* Of `bytes`. */
    uint64_t next_chunk; /* Zero the view to start from the first. */
    const char *bytes;
    uint32_t size, first_id;
};

bool recording_next_chunk(const struct recording *recording, struct chunk_view *chunk);

/* Above every id that the chunks of nodes, or of rows, have room for. A whole number of groups. */
size_t recording_id_limit(const struct recording *recording, enum rec_chunk_kind kind);

/* Returns the record if it is whole and of a known kind, and any text in it ends; else NULL. */
const struct rec_record *recording_record(const struct recording *recording, uint64_t id);

/* Takes the next record off the front of a chunk's view, or returns NULL. */
const struct rec_record *chunk_take_record(const struct recording *recording,
                                           struct chunk_view *chunk);

/* A module as the model has it. It points into the recording, and into `build_id`. */
struct module_view {
    struct module module;
    char build_id[2 * sizeof((struct rec_module *)0)->build_id + 1];
    bool is_massline;
};

bool recording_module(const struct recording *recording, uint32_t id, struct module_view *view);
