/* Which function of one profile is which of another. A rebuild moves addresses, lines and folders,
 * and may rename the program. So names decide, and call sites only tell namesakes apart. */
#pragma once

#include "analyzer/blame/blame.h"

enum side { SIDE_OLD, SIDE_NEW, SIDES };

struct match {
    uint32_t id;    /* Equal for the functions, of either profile, that count as one. */
    bool by_module; /* It is nameless code of a file that the other profile did not have. */
};

/* Gives each side an array by function, which the caller frees. */
void match_functions(const struct blame *const blames[SIDES], struct match *matches[SIDES]);

/* The name under which a function is compared. The caller frees it. */
char *matched_name(const struct blame *blame, uint32_t function, bool by_module);
