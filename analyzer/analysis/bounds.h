/* From one process's profile to figures that can be judged: see model/figure.h. */
#pragma once

#include "analyzer/analysis/weights.h"
#include "analyzer/model/figure.h"

/* The weights' total, with the margin of sampling and all that the profile missed. */
struct figure bounds_of_weights(const struct blame *blame, const struct weights *weights);

/* The most that the selected stacks held at any one time, which need not be the time of the
 * process's peak. `weights` gets what they held then, as far as that was seen. */
struct figure bounds_of_selected_peak(const struct blame *blame, struct weights *weights);

/* A figure from the visits to regions, with all that the profile missed. */
struct figure bounds_of_region(const struct profile *profile, struct figure figure,
                               enum metric metric);

/* What one process and its unprofiled children have lost, of which its inspection found `found`.
 * With no inspection, that is 0. */
struct figure bounds_of_losses(const struct profile *profile, int64_t found);

/* The peak of resident memory, which the profile must have. */
struct figure bounds_of_rss(const struct profile *profile);
