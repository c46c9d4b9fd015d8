#include "preload/count/chance.h"

/* Fractions have 32 bits after the point. */
#define ONE (UINT64_C(1) << 32)
#define LN_2 UINT64_C(2977044472)

__extension__ typedef unsigned __int128 wide;

enum { SERIES_TERMS = 24 };

/* SplitMix64. */
uint64_t chance_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* -log2(bits / 2^64). Squaring the mantissa doubles its logarithm, and so shows the next bit. */
static uint64_t minus_log2(uint64_t bits)
{
    unsigned zeros = (unsigned)__builtin_clzll(bits | 1);
    uint64_t mantissa = bits << zeros >> 32, fraction = 0;
    for (int i = 0; i < 32; i++) {
        mantissa *= mantissa;
        uint64_t bit = mantissa >> 63;
        fraction = fraction * 2 + bit;
        mantissa >>= 31 + bit;
    }
    return (zeros + 1) * ONE - fraction;
}

uint64_t chance_gap(uint64_t *state, uint64_t interval)
{
    return (uint64_t)((wide)minus_log2(chance_next(state)) * LN_2 * interval >> 64);
}

uint64_t chance_weigh(uint64_t size, uint64_t interval)
{
    if (size / CERTAIN_INTERVALS >= interval)
        return size;
    /* p / x = 1 - x/2 + x^2/6 - ..., where x = size / interval. */
    uint64_t x = size * ONE / interval, ratio = ONE;
    for (uint64_t term = ONE, n = 2; term > 0 && n < SERIES_TERMS; n++) {
        term = (uint64_t)((wide)term * x >> 32) / n;
        ratio += n % 2 ? term : -term;
    }
    uint64_t weight = (interval * ONE + ratio / 2) / ratio;
    return weight > size ? weight : size;
}
