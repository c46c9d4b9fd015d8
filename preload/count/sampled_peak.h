/* The peak of a sampled heap: when it was, and what bounds it. Only sampled calls come here.
 *
 * Two estimates of the live bytes are kept. The plain one adds up the weights of the live samples.
 * The calibrated one is a regression estimate: the same samples also estimate the allocator's own
 * sizes of all blocks, whose true total is known, and the error there is taken out of the first.
 * The better of the two picks the moment of the peak. The bounds are taken over all moments, so
 * they hold even if that choice is wrong. analyzer/recording/sampled_peak.c draws the range. */
#pragma once

#include "preload/count/live.h"

/* A sample comes (sign 1) or goes (-1). `usable` is the allocator's size of it, or 0 if unknown.
 * It must come before the live total rises by that size, and go after that has fallen. */
void sampled_peak_count(const struct live_share *share, uint64_t size, uint64_t usable, int sign);

/* Makes this moment the peak if it is the highest so far. The newest sample must be in its row. */
void sampled_peak_note(const struct live_share *share);
