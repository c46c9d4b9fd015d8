/* CPython calls its mimalloc through a table of pointers. A free-threaded build that was optimised
 * by profile compares such a pointer with the usual function, and then runs an inlined copy, which
 * no patch sees. So the table is pointed at the detours themselves, and that comparison fails. */
#pragma once

#include <link.h>

#include "patches.h"

/* Once the module's jumps are written. It does nothing for any other module. */
void cpython_redirect_table(const struct link_map *module, const struct patch_plan *plan);

/* For each call of that allocator: PYTHONMALLOC has the interpreter fill its table in anew. */
void cpython_keep_table_redirected(void);
