/* All that is settled, or refused, before the program starts: the plan, the program, the preload.
 */
#pragma once

#include "analyzer/base/error.h"
#include "common/run_plan.h"

/* `words` are options, up to a NULL or to `end`. MASSLINE_OPTIONS comes before them. */
bool make_plan(struct run_plan *plan, char *const *words, const char *end, struct error *error);

/* Finds the program, and checks that it can be profiled. Returns 0, or the exit status. */
int preflight_program(const char *name, const struct run_options *options, char path[PATH_MAX],
                      struct error *error);

/* Returns the target's value of LD_PRELOAD, or NULL. The caller frees it. */
char *preflight_preload(const struct run_options *options, struct error *error);

/* The path of libmassline.so, or NULL. The caller frees it. */
char *preflight_own_library(struct error *error);
