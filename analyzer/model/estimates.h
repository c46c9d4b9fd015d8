/* How far the figures of a sampled profile may lie from the truth. All margins are those of 95%. */
#pragma once

#include "analyzer/base/text.h"
#include "analyzer/model/figure.h"

static inline bool profile_is_sampled(const struct profile *profile)
{
    return profile->sampling.interval_bytes > 0;
}

/* The total that people are shown. Under sampling, calls and their bytes were counted exactly. */
int64_t profile_total(const struct profile *profile, enum measure measure);

/* The bytes that one unit of a site's value stands for: 1 for bytes, a block's size for a count. */
double site_bytes_per_block(const struct site *site);

/* The variance of an estimate of this many bytes of the site, for each byte. */
double site_grain(const struct profile *profile, const struct site *site);

/* The same, had the site been sampled at this interval. */
double site_grain_at(const struct site *site, int64_t interval_bytes);

/* `unseen` is what one more sample might have stood for. It keeps the margin of a figure with few
 * samples, or none, from being too narrow. */
int64_t estimate_margin(double variance, double unseen);

/* The margin of the highest of this many estimates, each of which has the given one. */
int64_t margin_among(int64_t margin, size_t count);

/* The peak, with the range that sampling leaves. */
struct figure profile_peak_figure(const struct profile *profile);

/* The wider side of that range; UNMEASURED for an exact profile. */
int64_t profile_peak_margin(const struct profile *profile);

/* An interval at which the margin would be about `wanted`; 0 if only an exact run would do. */
int64_t interval_for_margin(int64_t interval_bytes, int64_t margin, int64_t wanted);

/* Its result as --sample takes it: "64KiB", or "no". */
struct short_text sample_option_text(int64_t interval_bytes);

/* "sampled every 512.0 KiB, so ...". The caller frees it. NULL for an exact profile. */
char *estimate_text(const struct profile *profile);
