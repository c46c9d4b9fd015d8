/* Which files are of one process, and in what order it wrote them, without reading them whole. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dated_file {
    char *path;
    uint32_t process; /* The same for the files of one process. */
    bool is_running;
    int64_t time; /* Good only for putting those in order. */
};

/* By process, and then by time. The caller frees the array. */
struct dated_file *files_in_order(char *const *paths, size_t count);

/* Whether these, two or more, are snapshots of one process. The last may be its final profile. */
bool files_are_a_series(const struct dated_file *files, size_t count);
