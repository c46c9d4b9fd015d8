/* The processes of a running run: the first, those that have a recording, and their descendants. */
#pragma once

#include "analyzer/base/text_set.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/recording.h"
#include "analyzer/whole_run/tracker.h"

struct enrolled {
    pid_t pid;
    uint32_t member;                 /* In the tracker. */
    const struct rec_header *header; /* Of its latest recording; or NULL. */
    struct process_state state;
    bool is_elsewhere; /* /proc does not know it by that id: it has gone, or is in a namespace. */
    int file;          /* Then, its recording, which it keeps locked while it runs. */
    /* At the previous reading. */
    struct process_reading reading;
    uint64_t time_bytes;
};

struct run_members {
    const struct run_plan *plan;
    struct run_tracker *tracker;
    ARRAY(struct enrolled) processes;
    struct id_map listed;     /* What /proc had at the previous look. */
    struct id_map recordings; /* Those met so far, by name and inode. */
    struct key_set keys;      /* Of `recordings`. */
    pid_t lowest_pid;         /* The first look skips older processes. */
};

/* The processor time that this thread has used. */
int64_t busy_ns(void);

/* Enrols the processes and recordings that have appeared. Returns the processor time that went on
 * those, and not on looking for them. */
int64_t members_extend(struct run_members *members);

bool members_has_gone(const struct enrolled *process);

/* Moves the last process into its place. */
void members_remove(struct run_members *members, size_t index);

void members_free(struct run_members *members);
