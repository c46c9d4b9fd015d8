/* What /proc says of another process. */
#pragma once

#include <sys/types.h>

/* The path of one of its files, such as "status" or "maps". Once the main thread has left, only
 * the other threads' folders still describe the process's memory. The caller frees it. */
char *proc_path(pid_t pid, const char *name);
