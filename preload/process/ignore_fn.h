/* --ignore-fn: which stacks do not count. The library knows no names, so it has the command judge
 * each module's addresses; see include/verdicts.h. */
#pragma once

#include "preload/os/basics.h"

/* As in Massif, only the first named frame outside the allocation functions decides. Where the
 * command gives no answer, the stack counts, and the header says so. */
bool ignore_fn_covers(uint32_t node);
