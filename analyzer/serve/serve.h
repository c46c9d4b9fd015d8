/* `massline serve`: running processes' profiles over HTTP, for pprof, Prometheus and a browser. */
#pragma once

#include <sys/types.h>

#include "analyzer/blame/selectors.h"

struct serve_options {
    const char *listen;
    struct option_list allowed_hosts, debug_dirs;
    struct selectors selectors;
};

/* With no ids it serves all that are being profiled, and goes on when there are none. Otherwise it
 * ends once those processes and their workers have. */
bool serve_run(const struct serve_options *options, const pid_t *pids, size_t pid_count,
               struct error *error);
