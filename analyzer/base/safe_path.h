/* Follows a path that is about to be written, without letting another user steer it. Whoever can
 * write to a folder can put a link at a name that massline will use, or swap a folder for one. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum safe_path_kind {
    SAFE_PATH_ABSENT,
    SAFE_PATH_FILE,
    SAFE_PATH_STREAM,  /* A device, a pipe, or a name in /proc for a descriptor. */
    SAFE_PATH_PLANTED, /* Another user's link, pipe or socket, which must not be opened. */
};

/* A name in a folder that is held open, so that no later change to the path can move it. */
struct safe_path {
    int folder;
    char *name;
    enum safe_path_kind kind;
    struct stat status; /* Unless it is absent. */
};

/* False on failure, with errno set. Call safe_path_release either way. */
bool safe_path_resolve(struct safe_path *place, const char *path);

/* Opens the very file that was found, or creates the absent one. `flags` are added to O_WRONLY.
 * Returns -1 on failure, with errno set. */
int safe_path_open(const struct safe_path *place, int flags, mode_t mode);

/* Keeps errno. A zeroed one may be released too. */
void safe_path_release(struct safe_path *place);
