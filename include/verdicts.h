/* What the library asks the command under --ignore-fn, once for each module that allocates:
 *
 *   massline judge-module PATH BUILD_ID SIZE MTIME_NS    (with the run's plan in the environment)
 *
 * The answer, on standard output, is a 64-bit count and that many verdicts, in order of address. */
#pragma once

#include <stdint.h>

#define JUDGE_MODULE_COMMAND "judge-module"

/* What the names at an address mean for a stack that allocates there. */
struct verdict {
    uint64_t start;       /* An offset, as in a frame. It holds up to the next verdict's. */
    uint64_t ignored_by;  /* For each --ignore-fn that matches, the bit of its position. */
    uint32_t is_alloc_fn; /* The caller decides, if there is one. */
    uint32_t is_named;    /* If not, the nearest caller that has a name does. */
};

/* Positions past 63 share bits with earlier ones. */
static inline uint64_t verdict_bit(uint64_t position)
{
    return UINT64_C(1) << position % 64;
}
