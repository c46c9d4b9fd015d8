/* --trace-children-skip and --trace-children-skip-by-arg. */
#pragma once

#include <stdbool.h>

/* True if they name this program. `arguments` may be NULL. */
bool skipping_covers(const char *path, char *const *arguments);
