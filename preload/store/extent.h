/* What store.c and file.c share: how far the recording reaches. Under the lock. */
#pragma once

#include "preload/store/store.h"

/* A chunk that a child's stacks may refer to. */
struct inheritable_chunk {
    struct inheritable_chunk *next;
    uint64_t offset;
};

/* Offsets: own_start <= next <= backed <= mapped. What lies before own_start is an ancestor's. */
struct extent {
    uint64_t own_start, next, backed, mapped;
    uint64_t capacity;
    struct inheritable_chunk *inheritable_chunks;
};

extern INTERNAL struct extent extent;

/* These are for a recording that is a file. The first returns the address, or a negative errno. */
long file_map_next_window(void);
enum rec_stop file_back(uint64_t start, uint64_t end);

/* The header of this process, or of its nearest ancestor that has a file; or NULL. */
struct rec_header *file_nearest_header(void);

/* A child's recording starts with no file. */
void file_after_fork(void);
