/* Paths as compilers record them, which may spell one file in several ways. */
#pragma once

#include <limits.h>
#include <stdint.h>

enum { WHOLE_PATH = INT_MAX };

/* Extends the hash by the path's last few names; "a/./b" and "a/c/../b" count as "a/b". The path
 * may be NULL. */
uint64_t path_hash(uint64_t hash, const char *path, int name_count);
