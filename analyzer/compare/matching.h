/* Which function of one profile is which of another. A rebuild moves addresses, lines and folders,
 * and may rename the program. So names decide, and files only tell namesakes apart. */
#pragma once

#include "analyzer/blame/blame.h"

enum side { SIDE_OLD, SIDE_NEW, SIDES };

struct match {
    uint32_t id;     /* Equal for the functions, of either profile, that count as one. */
    bool same_build; /* The other profile has the very same binary. */
    bool by_module;  /* It is nameless code of a file that the other profile did not have. */
};

/* Gives each side an array by function, which the caller frees. */
void match_functions(const struct blame *const blames[SIDES], struct match *matches[SIDES]);

struct line_match {
    uint32_t id;            /* Equal for the lines, of either profile, that count as one. */
    uint32_t new_call_site; /* Where it is in the new profile, or NO_ID. */
};

/* Gives each side an array by call site, which the caller frees. An edit shifts lines, so a
 * function's lines are aligned by their order, what they call and what they allocate. */
void match_lines(const struct blame *const blames[SIDES], struct match *const functions[SIDES],
                 struct line_match *lines[SIDES]);

/* The name under which a function is compared. The caller frees it. */
char *matched_name(const struct blame *blame, uint32_t function, bool by_module);
