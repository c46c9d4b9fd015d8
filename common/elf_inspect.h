/* Looks at a program before it runs. Safe between vfork and exec. */
#pragma once

#include <linux/limits.h>
#include <stdbool.h>

enum program_obstacle {
    PROGRAM_FINE, /* Or unreadable: exec will have the last word. */
    PROGRAM_STATIC,
    PROGRAM_SET_ID,
    PROGRAM_CAPABLE, /* It gains capabilities from its file. */
    PROGRAM_FOREIGN, /* 32-bit, or for another processor or C library. */
    PROGRAM_SANITIZED,
};

/* What would keep the preload out of the program, or out of a script's interpreter. */
enum program_obstacle program_inspect(const char *path);

/* Finds a program as execvp would. `search_path` may be NULL. Returns 0 or an errno. */
int program_find(const char *name, const char *search_path, char path[PATH_MAX]);
