/* Moves a function's first instructions out of the way of a jump. */
#pragma once

#include "analyzer/patching/code.h"
#include "patches.h"

/* Fills in the patch at its `address`, for a function that ends at `end`. Returns NULL, or else why
 * it cannot be done safely. */
const char *trampoline_build(const struct module_files *files, struct patch *patch, uint64_t end);
