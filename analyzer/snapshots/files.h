/* A snapshot's files: their names, and writing them without endangering the program. */
#pragma once

#include <sys/types.h>

#include "analyzer/recording/recording.h"

struct snapshot_names {
    int number;
    char *massif, *json;
    char *claim; /* A file that keeps other commands off the two names; or NULL. */
};

/* Takes the first free number from `lowest` on, so that neither another snapshot nor the run's own
 * files are ever replaced. `folder` is empty, or ends in a slash. */
struct snapshot_names snapshot_names_claim(const char *folder, pid_t pid, int lowest);
void snapshot_names_release(struct snapshot_names *names);

/* The highest number of the process's snapshots in the folder, or 0. */
int snapshot_highest_number(const char *folder, pid_t pid);

struct snapshot_request {
    struct recording *recording;
    struct symbolizer *symbolizer; /* NULL for no names. No other thread may be using it. */
    const char *label;             /* Why it is taken. */
    const char *massif, *json;     /* Either may be NULL. */
    int64_t allowed_bytes;         /* Of memory; UNMEASURED for any amount. */
};

enum snapshot_result {
    SNAPSHOT_DIED,
    SNAPSHOT_HUNG,
    SNAPSHOT_WRITTEN,
    SNAPSHOT_DISK_FULL,
    SNAPSHOT_FAILED
};

struct snapshot_outcome {
    enum snapshot_result result; /* One that died has most likely run out of memory. */
    struct error error;
};

/* A child process writes the files, so its memory can be capped, and is all given back. The kernel
 * is told to kill it before any other, should the cgroup fill up meanwhile. */
struct snapshot_writer {
    pid_t pid;
    struct snapshot_outcome *outcome; /* Shared with the child. */
    uint64_t looked_ns,
        cpu_ns; /* The last look at it, and the CPU time that it had used by then. */
    uint64_t age_ns, idle_ns;
    bool is_killed;
};

bool snapshot_writer_start(struct snapshot_writer *writer, const struct snapshot_request *request,
                           struct error *error);

/* False while the child is at work, unless it `waits`. One that hangs is killed. `folder` is where
 * it writes. */
bool snapshot_writer_end(struct snapshot_writer *writer, bool waits, const char *folder,
                         struct snapshot_outcome *outcome);
