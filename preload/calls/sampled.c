#include "preload/calls/sampled.h"

#include <stdlib.h>
#include <unistd.h>

#include "preload/calls/general.h"
#include "preload/count/sampler.h"
#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/os/kernel.h"
#include "preload/process/timeline.h"
#include "preload/store/plan.h"

enum { PEAK_STEP_BYTES = 8 << 10 };

size_t (*sampled_usable_size)(void *block);

static const char *given_seed;
static uint64_t seed;

static uint32_t peak_step(void)
{
    return plan->options.peak_inaccuracy > 0 ? PEAK_STEP_BYTES : 0;
}

static size_t size_by_glibc(void *block)
{
    return (size_t)glibc_chunk_size(block);
}

static size_t size_unknown(void *block)
{
    (void)block;
    return 0;
}

/* With no sizes to go by, or with blocks that went uncounted, the live total must follow the
 * estimate.
 */
static bool live_is_estimated(void)
{
    if (unlikely(owner_has_been_paused()) && sampled_usable_size != size_unknown) {
        sampled_usable_size = size_unknown;
        entries = sampled_entries;
    }
    if (sampled_usable_size == size_unknown)
        owner_header()->live_is_estimated = true;
    return sampled_usable_size == size_unknown;
}

void sampled_start(void)
{
    void *usable_size = allocator_usable_size();
    sampled_usable_size = allocator_is_glibc() ? size_by_glibc : size_unknown;
    if (!allocator_is_glibc() && usable_size)
        *(void **)&sampled_usable_size = usable_size;
    if (plan->options.python)
        sampled_usable_size = size_unknown;
    entries = sampled_usable_size == size_by_glibc ? sampled_entries_for_glibc : sampled_entries;
    live_note_peaks_in_steps(peak_step());
    given_seed =
        environment_value(environ ? environ : initial_environment(), "MASSLINE_SAMPLE_SEED");
    seed = given_seed ? strtoull(given_seed, NULL, 10) : 0;
    struct address_range arena = bootstrap_range();
    for (uintptr_t at = arena.start; at < arena.end + (1 << SAMPLE_FILTER_SHIFT);
         at += 1 << SAMPLE_FILTER_SHIFT)
        samples_flag(at, 1);
}

void *sampled_refused(struct thread_state *self, uint64_t size)
{
    return finish_allocation(self, NULL, size, HOOK_FRAME);
}

void *sampled_new_refused(struct thread_state *self, uint64_t size)
{
    hook_leave(self);
    return new_after_failure(size, HOOK_FRAME);
}

/* Returns true if the block is taken. The quick path sees to the blocks within `countdown`. */
static bool draw(struct thread_state *self, uint64_t size)
{
    struct sampler *sampler = &self->sampler;
    uint64_t interval = (uint64_t)plan->options.sample_bytes,
             certain = CERTAIN_INTERVALS * interval;
    uint64_t gap = sampler->countdown + sampler->beyond_countdown;
    if (!sampler->state) {
        uint64_t start = given_seed ? seed : kernel_time_ns() * (uint64_t)owner_header()->pid;
        sampler->state = sampler_random(&start) ^ self->thread_stamp;
        gap = sampler_gap(&sampler->state, interval);
        owner_header()->peak_step_bytes = peak_step();
    }
    bool is_picked = size < certain && gap < size;
    gap = is_picked ? sampler_gap(&sampler->state, interval) : size < certain ? gap - size : gap;
    sampler->countdown = gap < certain ? gap : certain - 1;
    sampler->beyond_countdown = gap - sampler->countdown;
    return is_picked || size >= certain;
}

static struct block take(struct thread_state *self, void *pointer)
{
    if (is_bootstrap_block(pointer))
        return (struct block){0};
    if (!live_is_estimated())
        live_fall(&self->live, (int64_t)sampled_usable_size(pointer));
    if (!samples_may_hold((uintptr_t)pointer))
        return (struct block){0};
    struct block block = samples_take((uintptr_t)pointer);
    block.is_watched = blocks_take((uintptr_t)pointer).is_watched;
    if (block.is_watched)
        samples_flag((uintptr_t)pointer, -1);
    return block;
}

static void book(struct thread_state *self, struct block block, int sign, bool is_temporary)
{
    struct weight weight = samples_weigh(block);
    timeline_before(self);
    if (sign < 0 && live_is_estimated())
        live_fall(&self->live, weight.bytes);
    ledger_book(self, block.row,
                (struct entry){.bytes = sign * weight.bytes,
                               .extra = sign * weight.extra,
                               .time = weight.bytes + weight.extra,
                               .allocations = sign > 0 ? weight.blocks : 0,
                               .frees = sign < 0 ? weight.blocks : 0,
                               .temporary = is_temporary ? weight.blocks : 0,
                               .size = block.size});
    if (sign > 0 && live_is_estimated())
        live_rise(&self->live, weight.bytes);
}

static void released(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    (void)frame;
    if (!old->block.row)
        return;
    book(self, old->block, -1, (uintptr_t)old->pointer == self->newest_block);
    timeline_after(self);
}

static void kept(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    (void)frame;
    if (old->block.row)
        samples_put((uintptr_t)old->pointer, old->block);
    live_rise(&self->live, (int64_t)sampled_usable_size(old->pointer));
}

static void sample(struct thread_state *self, uintptr_t address, uint64_t size, hook_frame frame)
{
    uint64_t interval = (uint64_t)plan->options.sample_bytes, bytes = sampler_weigh(size, interval);
    uint32_t grain = (uint32_t)(((bytes - size) * REC_GRAINS + interval - 1) / interval);
    struct block stale = samples_take(address);
    if (stale.row) {
        owner_count(REC_STALE_BLOCKS);
        book(self, stale, -1, false);
    }
    uint32_t node = unwind(&self->unwinder, frame);
    struct block block = {.row = rows_for_node(self, node | grain << REC_GRAIN_SHIFT),
                          .rounds_up = sampler_random(&self->sampler.state) % size < bytes % size,
                          .size = size};
    if (block.row && samples_put(address, block)) {
        book(self, block, 1, false);
        self->totals->samples++;
    }
}

static void allocated(struct thread_state *self, void *pointer, uint64_t size,
                      const struct old_block *old, hook_frame frame)
{
    if (old->block.row)
        book(self, old->block, -1, (uintptr_t)old->pointer == self->newest_block);
    sampled_count(self, pointer, size);
    bool is_taken = draw(self, size);
    if (is_taken) {
        sample(self, (uintptr_t)pointer, size, frame);
        arenas_note_block(owner_header(), pointer, size);
    }
    if (!live_is_estimated())
        live_rise(&self->live, (int64_t)sampled_usable_size(pointer));
    if (is_taken || old->block.row)
        timeline_after(self);
}

const struct method sampled_method = {take, released, kept, allocated};
