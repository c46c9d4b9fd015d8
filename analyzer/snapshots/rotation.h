/* The snapshots that one command has written, of which it keeps a bounded number. It removes no
 * other file, nor one of its own that has since been replaced or changed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "analyzer/base/array.h"

struct written_file {
    char *path; /* NULL if that kind is turned off. */
    struct stat status;
};

struct written_snapshot {
    uint64_t process; /* A number of the caller's, which is never used for another process. */
    int threshold;    /* Which one fired; or BY_TIME. */
    struct written_file files[2];
};

enum { BY_TIME = -1 };

/* A zeroed one is empty. */
struct rotation {
    ARRAY(struct written_snapshot) snapshots; /* Oldest first. */
    ARRAY(uint64_t) ended;                    /* Processes that have left files; likewise. */
};

/* Notes the files, and removes all but the newest `kept` of this process and threshold. */
void rotation_add(struct rotation *rotation, uint64_t process, int threshold, const char *massif,
                  const char *json, size_t kept);

/* Workers may come and go for ever, so only the last few to end keep their files. */
void rotation_end_process(struct rotation *rotation, uint64_t process);

/* For a full disk: removes the oldest timed snapshot that is not its process's only one. False if
 * there is none. */
bool rotation_make_room(struct rotation *rotation);

/* Leaves the files. */
void rotation_free(struct rotation *rotation);
