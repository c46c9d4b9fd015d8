/* The plan of a run, for `run` and `attach`. */
#pragma once

#include "analyzer/base/error.h"
#include "common/run_plan.h"

/* `words` are options, up to a NULL or to `end`. MASSLINE_OPTIONS comes before them. */
bool make_plan(struct run_plan *plan, char *const *words, const char *end, struct error *error);
