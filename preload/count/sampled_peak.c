#include "preload/count/sampled_peak.h"

#include "preload/count/sampler.h"
#include "preload/store/plan.h"

/* All is in integers, so the program's floating-point flags stay as they are. */
__extension__ typedef __int128 wide;

enum { SLOPE_BITS = 20, GRAIN_BITS = 10 };

/* Sums over the live samples. Variances are divided by the interval, which leaves them in bytes. */
static struct {
    _Atomic int64_t bytes, usable;
    _Atomic int64_t bytes_variance, covariance, usable_variance;
} sums;

/* A forked child's live total starts at 0, so it has only an estimate of what came before. */
static int64_t inherited_usable, inherited_variance;

static int64_t square_root(int64_t number)
{
    if (number <= 0)
        return 0;
    int64_t root = INT64_C(1) << (65 - __builtin_clzll((uint64_t)number)) / 2;
    for (int64_t next; (next = (root + number / root) / 2) < root;)
        root = next;
    return root + (root * root < number);
}

static int64_t deviation_of(int64_t variance)
{
    static _Atomic int64_t root_of_interval;
    if (!root_of_interval)
        root_of_interval = square_root(plan->options.sample_bytes);
    return square_root(variance) * root_of_interval;
}

/* The upper end of a Poisson count's score interval, at 9/4 standard deviations. */
static int64_t ceiling_of(int64_t bytes, int64_t variance)
{
    int64_t interval = plan->options.sample_bytes;
    return bytes + interval * 5 / 2 + deviation_of(variance + interval * 5 / 4) * 9 / 4;
}

static bool raise_to(_Atomic int64_t *highest, int64_t value)
{
    for (int64_t seen = *highest; seen < value;)
        if (atomic_compare_exchange_weak(highest, &seen, value))
            return true;
    return false;
}

/* True if the standard deviation is above that many bytes. It spares taking a root. */
static bool deviates_by_more(int64_t variance, int64_t bytes)
{
    return bytes < 0 || (wide)variance * plan->options.sample_bytes > (wide)bytes * bytes;
}

static void note_bounds(struct rec_peak_bounds *bounds, int64_t bytes, int64_t variance)
{
    int64_t interval = plan->options.sample_bytes, above_floor = bytes - bounds->floor;
    if (above_floor > 0 && !deviates_by_more(variance, above_floor / REC_FLOOR_DEVIATIONS)) {
        int64_t deviation = deviation_of(variance);
        if (raise_to(&bounds->floor, bytes - REC_FLOOR_DEVIATIONS * deviation))
            bounds->floor_deviation = deviation;
    }
    if (deviates_by_more(variance + interval * 5 / 4,
                         (bounds->ceiling - bytes - interval * 5 / 2) * 4 / 9))
        raise_to(&bounds->ceiling, ceiling_of(bytes, variance));
}

/* By how many bytes the plain estimate is off for each byte that the one of usable sizes is. */
static int64_t slope_of(int64_t covariance, int64_t usable_variance)
{
    if (covariance <= 0 || usable_variance <= 0)
        return 0;
    if (covariance >= usable_variance)
        return 1 << SLOPE_BITS;
    return usable_variance >> (62 - SLOPE_BITS) ? covariance / (usable_variance >> SLOPE_BITS)
                                                : (covariance << SLOPE_BITS) / usable_variance;
}

static int64_t times(int64_t slope, int64_t value)
{
    return (int64_t)((wide)slope * value >> SLOPE_BITS);
}

/* Returns the best estimate of this moment. */
static int64_t estimate(const struct live_share *share)
{
    struct rec_header *header = share->header;
    /* Another thread's sample may be half way in or out. Reading the total on both sides of the
     * sums makes that lower the estimate, which that thread then corrects, and never raise it. */
    int64_t before = header->live_bytes, bytes = sums.bytes, usable = sums.usable;
    int64_t after = header->live_bytes, variance = sums.bytes_variance;
    note_bounds(&header->sampled_peak.plain, bytes, variance);
    if (header->live_is_estimated)
        return bytes;
    int64_t known = (before < after ? before : after) + live_held_back(share) + inherited_usable;
    int64_t covariance = sums.covariance, slope = slope_of(covariance, sums.usable_variance);
    int64_t calibrated = bytes + times(slope, known - usable);
    int64_t rest = variance - times(slope, covariance);
    /* Tiny blocks that have no sample yet are mostly overhead, which would pass for bytes. */
    if (calibrated > bytes + plan->options.sample_bytes) {
        int64_t ceiling = ceiling_of(bytes, variance);
        calibrated = calibrated < ceiling ? calibrated : ceiling;
    }
    note_bounds(&header->sampled_peak.calibrated, calibrated,
                (rest > 0 ? rest : 0) + times(slope, times(slope, inherited_variance)));
    return calibrated;
}

/* What the rows inherited already stands as their first peak. */
static void begin(const struct live_share *share)
{
    struct rec_header *header = share->header;
    inherited_usable = sums.usable;
    inherited_variance = sums.usable_variance;
    note_bounds(&header->sampled_peak.plain, sums.bytes, sums.bytes_variance);
    note_bounds(&header->sampled_peak.calibrated, sums.bytes, sums.bytes_variance);
    raise_to(&header->sampled_peak.bytes, sums.bytes);
}

/* What so many bytes of blocks of this size occupy in the allocator. */
static uint64_t with_overhead(uint64_t bytes, uint64_t size, uint64_t usable)
{
    return bytes == size || usable <= size ? bytes + (usable > size ? usable - size : 0)
                                           : bytes + bytes * (usable - size) / size;
}

void sampled_peak_count(const struct live_share *share, uint64_t size, uint64_t usable, int sign)
{
    if (unlikely(!share->header->sampled_peak.has_begun) &&
        !atomic_exchange(&share->header->sampled_peak.has_begun, true))
        begin(share);
    uint64_t interval = (uint64_t)plan->options.sample_bytes, bytes = sampler_weigh(size, interval);
    uint64_t grain = (((bytes - size) << GRAIN_BITS) + interval - 1) / interval;
    uint64_t variance = bytes * grain >> GRAIN_BITS;
    uint64_t covariance = with_overhead(variance, size, usable);
    sums.bytes += sign * (int64_t)bytes;
    sums.usable += sign * (int64_t)with_overhead(bytes, size, usable);
    sums.bytes_variance += sign * (int64_t)variance;
    sums.covariance += sign * (int64_t)covariance;
    sums.usable_variance += sign * (int64_t)with_overhead(covariance, size, usable);
    if (sign < 0)
        share->header->sampled_peak.latest_bytes = estimate(share);
}

void sampled_peak_note(const struct live_share *share)
{
    struct rec_sampled_peak *peak = &share->header->sampled_peak;
    int64_t bytes = estimate(share);
    peak->latest_bytes = bytes;
    if (raise_to(&peak->bytes, bytes))
        live_count_peak(share->header);
}
