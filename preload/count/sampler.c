#include "preload/count/sampler.h"

#include <limits.h>

#include "preload/os/memory.h"
#include "preload/store/plan.h"

/* Fractions have 32 bits after the point. */
#define ONE (UINT64_C(1) << 32)
#define LN_2 UINT64_C(2977044472)

__extension__ typedef unsigned __int128 wide;

enum { SERIES_TERMS = 24 };

/* SplitMix64. */
uint64_t sampler_random(uint64_t *state)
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

uint64_t sampler_gap(uint64_t *state, uint64_t interval)
{
    return (uint64_t)((wide)minus_log2(sampler_random(state)) * LN_2 * interval >> 64);
}

uint64_t sampler_weigh(uint64_t size, uint64_t interval)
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

enum { FEWEST_CHAIN_BITS = 14, MOST_CHAIN_BITS = 22, USUAL_HEAP_BITS = 33, CLAIMED = 1 };

/* Entries never leave their chain, so it can be searched with no lock. A free one has address 0. */
struct sample {
    _Atomic uintptr_t address;
    struct block block;
    struct sample *next;
};

_Atomic unsigned char sample_filter[SAMPLE_FILTER_SIZE];

static _Atomic(struct sample *) *chains;
static unsigned chain_bits, interval_bits;

bool samples_start(void)
{
    interval_bits = 63 - (unsigned)__builtin_clzll((uint64_t)plan->options.sample_bytes);
    int bits = USUAL_HEAP_BITS - (int)interval_bits;
    chain_bits = bits < FEWEST_CHAIN_BITS ? FEWEST_CHAIN_BITS
                 : bits > MOST_CHAIN_BITS ? MOST_CHAIN_BITS
                                          : (unsigned)bits;
    chains = memory_map_sparse(sizeof *chains << chain_bits, 0);
    return chains != NULL;
}

/* A place that has overflowed stays full. */
void samples_flag(uintptr_t address, int change)
{
    _Atomic unsigned char *place = sample_filter_place(address);
    for (unsigned char seen = *place; seen != UCHAR_MAX;)
        if (atomic_compare_exchange_weak(place, &seen, (unsigned char)(seen + change)))
            break;
}

/* Samples lie about an interval apart, so only as much of the table is touched as the heap needs.
 */
static _Atomic(struct sample *) *chain_of(uintptr_t address)
{
    return &chains[(address >> interval_bits) % ((size_t)1 << chain_bits)];
}

static struct sample *claim(_Atomic(struct sample *) *chain)
{
    for (struct sample *sample = *chain; sample; sample = sample->next) {
        uintptr_t none = 0;
        if (!sample->address && atomic_compare_exchange_strong(&sample->address, &none, CLAIMED))
            return sample;
    }
    struct sample *fresh = memory_take(sizeof *fresh);
    if (fresh) {
        fresh->address = CLAIMED;
        fresh->next = *chain;
        while (!atomic_compare_exchange_weak(chain, &fresh->next, fresh))
            continue;
    }
    return fresh;
}

bool samples_put(uintptr_t address, struct block block)
{
    struct sample *sample = claim(chain_of(address));
    if (!sample)
        return false;
    sample->block = block;
    samples_flag(address, 1);
    sample->address = address;
    return true;
}

struct block samples_take(uintptr_t address)
{
    for (struct sample *sample = *chain_of(address); sample; sample = sample->next) {
        if (sample->address == address) {
            struct block block = sample->block;
            sample->address = 0;
            samples_flag(address, -1);
            return block;
        }
    }
    return (struct block){0};
}

void samples_visit(block_visitor *visit)
{
    for (size_t i = 0; chains && i < (size_t)1 << chain_bits; i++)
        for (const struct sample *sample = chains[i]; sample; sample = sample->next)
            if (sample->address > CLAIMED)
                visit(sample->address, sample->block);
}

struct weight samples_weigh(struct block block)
{
    uint64_t bytes = sampler_weigh(block.size, (uint64_t)plan->options.sample_bytes);
    uint32_t blocks = (uint32_t)(bytes / block.size) + block.rounds_up;
    return (struct weight){(int64_t)bytes, ledger_weigh(block.size).extra * blocks, blocks};
}
