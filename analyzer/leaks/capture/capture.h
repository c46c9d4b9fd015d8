/* Stops a profiled process, takes its heap's graph, and lets it run on. */
#pragma once

#include "analyzer/leaks/graph.h"
#include "analyzer/recording/recording.h"

enum capture_moment { CAPTURE_WHILE_IT_RUNS, CAPTURE_AT_EXIT };

/* On failure, facts.problem says why. It is for a process that ends soon after. */
void graph_capture(struct graph *graph, struct recording *recording, enum capture_moment moment);

/* Why blocks may be missing from the table, so that a verdict could be false; or NULL. */
const char *capture_obstacle(const struct recording *recording);
