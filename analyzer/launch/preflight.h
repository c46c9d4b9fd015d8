/* What can be refused before the program starts. */
#pragma once

#include "analyzer/base/error.h"
#include "common/run_plan.h"

/* Finds the program, and checks that it can be profiled. Returns 0, or the exit status. */
int preflight_program(const char *name, const struct run_options *options, char path[PATH_MAX],
                      struct error *error);

/* Returns the target's value of LD_PRELOAD, or NULL. The caller frees it. */
char *preflight_preload(const struct run_options *options, struct error *error);

/* The path of libmassline.so, or NULL. The caller frees it. */
char *preflight_own_library(struct error *error);
