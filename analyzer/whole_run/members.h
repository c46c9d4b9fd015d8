/* The processes of a running run: the first, those that have a recording, and their descendants. */
#pragma once

#include "analyzer/base/text_set.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/recording.h"
#include "analyzer/whole_run/tracker.h"
#include "include/small_heaps.h"

struct enrolled {
    pid_t pid, parent_pid;
    uint32_t member;            /* In the tracker. */
    struct rec_header *header;  /* Of its latest recording; or NULL. */
    size_t mapped_bytes;        /* More than the header's size if the epochs can be written. */
    struct small_heap *slot;    /* Where it shows its heap until it has a recording; or NULL. */
    uint64_t start_ns;          /* Of that recording or slot. */
    int64_t earlier_peak_bytes; /* Of its images before that. */
    struct process_state state;
    bool is_elsewhere; /* /proc does not know it by that id: it has gone, or is in a namespace. */
    int file;          /* Then, its recording, which it keeps locked while it runs; or -1. */
    struct fault_account *account; /* See resident.h. */

    struct process_reading reading, previous;
    struct heap_point heap, previous_heap;
    int64_t peak_bytes;
    int64_t lowest_bytes;      /* Its heap has been at least this since the previous reading. */
    struct heap_point snapped; /* At the latest snapshot that was taken for the run's peak. */
    int snapshots;
};

struct run_members {
    const struct run_plan *plan;
    struct run_tracker *tracker;
    ARRAY(struct enrolled) processes;
    struct id_map listed;               /* What /proc had at the previous look. */
    struct text_set recordings;         /* Those met so far, by path and inode. */
    ARRAY(struct small_heaps *) tables; /* One for each image of the first process. */
    struct id_map slots;                /* Those met so far, by their start. */
    pid_t lowest_pid;                   /* The first look skips older processes. */
    int64_t meeting_ns; /* The processor time spent on newcomers, and not on looking for them. */
};

/* The processor time that this thread has used. */
int64_t busy_ns(void);

/* Enrols the processes and recordings that have appeared. */
void members_extend(struct run_members *members);

/* Enrols this recording, unless it has been met. */
void members_meet(struct run_members *members, const char *path);

void members_read_title(struct run_members *members, const struct enrolled *process);

/* The most that a process can hold with neither a recording nor a slot. */
int64_t members_unshown_bytes(const struct run_members *members);

bool members_has_gone(const struct enrolled *process);

/* Moves the last process into its place. */
void members_remove(struct run_members *members, size_t index);

void members_free(struct run_members *members);
