/* Reads the files of /proc, with no allocation and small buffers, since this may run in a hook on a
 * fiber's stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "address_range.h"

/* Long lines are cut. `take` returns false once it has had enough. False if the file could not be
 * read that far. */
bool proc_read_lines(const char *path, bool (*take)(const char *line, void *context),
                     void *context);

/* A line of `maps`, which also heads each entry of `smaps`. */
struct proc_mapping {
    struct address_range range;
    uint64_t offset, device, inode;
    bool is_readable, is_writable, is_executable, is_shared;
    const char *name; /* The rest of the line: a path, a word in brackets, or nothing. */
};

/* False for any other line. */
bool proc_parse_mapping(const char *line, struct proc_mapping *mapping);
