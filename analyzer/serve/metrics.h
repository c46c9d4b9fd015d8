/* Prometheus' text format: each process's figures, and the functions that hold most in all. */
#pragma once

#include <stdio.h>

#include "analyzer/blame/blame.h"

struct metrics *metrics_new(void);

/* Keeps nothing of the blame. */
void metrics_add(struct metrics *metrics, const struct blame *blame);

/* Writes them, and frees them. */
void metrics_finish(struct metrics *metrics, size_t most_functions, FILE *stream);
