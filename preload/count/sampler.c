#include "preload/count/sampler.h"

#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/store/plan.h"

#include <stdlib.h>
#include <unistd.h>

/* Fractions have 32 bits after the point. */
#define ONE (UINT64_C(1) << 32)
#define LN_2 UINT64_C(2977044472)

__extension__ typedef unsigned __int128 wide;

enum {
    SQUARINGS = 16,
    RECENT_WEIGHTS = 256,
    SERIES_TERMS = 24,
    CERTAIN_INTERVALS = 4, /* A block this many intervals long is always taken. */
    PEAK_STEP_BYTES = 8 << 10,
};

static const char *given_seed;
static uint64_t seed;

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* -log2(bits / 2^64). Squaring the mantissa doubles its logarithm, and so shows the next bit.
 * A straight line gives the last bits, to within a millionth of the whole. */
static uint64_t minus_log2(uint64_t bits)
{
    unsigned zeros = (unsigned)__builtin_clzll(bits | 1);
    uint64_t mantissa = bits << zeros >> 32, fraction = 0;
#pragma GCC unroll 16
    for (int i = 0; i < SQUARINGS; i++) {
        mantissa *= mantissa;
        uint64_t bit = mantissa >> 63;
        fraction = fraction * 2 + bit;
        mantissa >>= 31 + bit;
    }
    fraction = fraction << (32 - SQUARINGS) | (mantissa - ONE / 2) >> (SQUARINGS - 1);
    return (zeros + 1) * ONE - fraction;
}

/* Bytes until the next that is picked. */
static uint64_t next_gap(uint64_t *state, uint64_t interval)
{
    return (uint64_t)((wide)minus_log2(next_random(state)) * LN_2 * interval >> 64);
}

static uint64_t weight_by_series(uint64_t size, uint64_t interval)
{
    /* p / x = 1 - x/2 + x^2/6 - ..., where x = size / interval. */
    uint64_t x = size * ONE / interval, ratio = ONE;
    for (uint64_t term = ONE, n = 2; term > 0 && n < SERIES_TERMS; n++) {
        term = (uint64_t)((wide)term * x >> 32) / n;
        ratio += n % 2 ? term : -term;
    }
    uint64_t weight = (interval * ONE + ratio / 2) / ratio;
    return weight > size ? weight : size;
}

/* Each sample is weighed several times, and a run has only one interval. */
uint64_t sampler_weigh(uint64_t size, uint64_t interval)
{
    static _Atomic uint64_t recent[RECENT_WEIGHTS]; /* A size above its weight. */
    if (size / CERTAIN_INTERVALS >= interval)
        return size;
    _Atomic uint64_t *place = &recent[id_hash(0, (uint32_t)size) % RECENT_WEIGHTS];
    uint64_t last = atomic_load_explicit(place, memory_order_relaxed);
    if (last && last / ONE == size)
        return last % ONE;
    uint64_t weight = weight_by_series(size, interval);
    if (weight < ONE)
        atomic_store_explicit(place, size * ONE + weight, memory_order_relaxed);
    return weight;
}

static uint32_t peak_step(void)
{
    return plan->options.peak_inaccuracy > 0 ? PEAK_STEP_BYTES : 0;
}

void sampler_start(void)
{
    live_note_peaks_in_steps(peak_step());
    given_seed =
        environment_value(environ ? environ : initial_environment(), "MASSLINE_SAMPLE_SEED");
    seed = given_seed ? strtoull(given_seed, NULL, 10) : 0;
}

bool sampler_draw(struct thread_state *self, uint64_t size)
{
    struct sampler *sampler = &self->sampler;
    uint64_t interval = (uint64_t)plan->options.sample_bytes,
             certain = CERTAIN_INTERVALS * interval;
    uint64_t gap = sampler->countdown + sampler->beyond_countdown;
    if (!sampler->state) {
        uint64_t start = given_seed ? seed : kernel_time_ns() * (uint64_t)owner_header()->pid;
        sampler->state = next_random(&start) ^ self->thread_stamp;
        gap = next_gap(&sampler->state, interval);
        owner_header()->peak_step_bytes = peak_step();
    }
    bool is_picked = size < certain && gap < size;
    gap = is_picked ? next_gap(&sampler->state, interval) : size < certain ? gap - size : gap;
    sampler->countdown = gap < certain ? gap : certain - 1;
    sampler->beyond_countdown = gap - sampler->countdown;
    sampler_count_call(self, size);
    return is_picked || size >= certain;
}

uint32_t sampler_grain(struct thread_state *self, struct block *block)
{
    uint64_t interval = (uint64_t)plan->options.sample_bytes, size = block->size;
    uint64_t bytes = sampler_weigh(size, interval);
    block->rounds_up = next_random(&self->sampler.state) % size < bytes % size;
    return (uint32_t)(((bytes - size) * REC_GRAINS + interval - 1) / interval);
}
