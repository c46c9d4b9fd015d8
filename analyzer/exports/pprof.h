/* pprof's format, in the shape of Go's heap profiles, which continuous profilers expect. */
#pragma once

#include <stdio.h>

#include "analyzer/analysis/weights.h"

/* `chosen` becomes the default sample type; with NULL that is inuse_space. Weights that are none of
 * the four usual types make a fifth, and belong to the only profile that may then be added. */
struct pprof *pprof_new(const struct weights *chosen);

/* Keeps nothing of the blame. With `labels_pid`, its samples say which process they are of. */
void pprof_add(struct pprof *pprof, const struct blame *blame, bool labels_pid);

/* Writes it gzipped, and frees it. If it `must_fit` the stores' limits, the smallest stacks may be
 * merged, which changes no total. Returns how many were. */
size_t pprof_finish(struct pprof *pprof, bool must_fit, FILE *stream);
