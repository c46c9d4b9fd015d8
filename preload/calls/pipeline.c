#include "preload/calls/pipeline.h"

#include "preload/calls/general.h"
#include "preload/calls/operators.h"
#include "preload/count/ledger.h"
#include "preload/count/sampled_peak.h"
#include "preload/count/sampler.h"
#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/os/lock.h"
#include "preload/process/feature.h"
#include "preload/process/timeline.h"
#include "preload/store/plan.h"

enum selection selection;
struct entries entries = GENERAL_ENTRIES, usual_entries = GENERAL_ENTRIES;
size_t (*pipeline_usable_size)(void *block);

static bool is_diverted;

static void choose_entries(const struct entries *chosen)
{
    usual_entries = *chosen;
    if (!is_diverted)
        entries = *chosen;
}

void pipeline_divert(const struct entries *first)
{
    is_diverted = true;
    entries = *first;
    operators_route();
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

static void start_sampling(void)
{
    /* Python's small blocks have no size to ask for, and an ignored block must not be added. */
    void *usable_size = plan->options.python || plan->options.ignore_fns.count > 0 ? NULL
                        : allocator_is_glibc() ? (void *)size_by_glibc
                                               : allocator_usable_size();
    *(void **)&pipeline_usable_size = usable_size ? usable_size : (void *)size_unknown;
    choose_entries(pipeline_usable_size == size_by_glibc ? &sampled_entries_for_glibc
                                                         : &sampled_entries);
    sampler_start();
    blocks_flag_range(bootstrap_range()); /* The quick path must not hand these to the real free. */
}

void pipeline_start(void)
{
    const struct run_options *options = &plan->options;
    selection = options->pages_as_heap  ? SELECT_NO_BLOCK
                : options->sample_bytes ? SELECT_A_SAMPLE
                                        : SELECT_EVERY_BLOCK;
    if (selection == SELECT_A_SAMPLE)
        start_sampling();
    if (selection == SELECT_EVERY_BLOCK && options->unwinder == UNWINDER_FAST)
        choose_entries(allocator_is_glibc() && !options->python ? &quick_entries
                                                                : &quick_entries_with_planes);
}

/* With no sizes to go by, or once a pause has hidden blocks, the live total follows the samples. */
static bool live_is_estimated(void)
{
    if (unlikely(owner_has_been_paused() || allocator_has_met_rival()) &&
        pipeline_usable_size != size_unknown) {
        pipeline_usable_size = size_unknown;
        lock_take();
        choose_entries(&sampled_entries);
        operators_route();
        lock_release();
    }
    if (pipeline_usable_size == size_unknown)
        owner_header()->live_is_estimated = true;
    return pipeline_usable_size == size_unknown;
}

/* Booking. `is_sampled` is always a constant, so each selection gets code of its own. */

HOT struct weight weigh(const struct thread_state *self, struct block block, bool is_sampled)
{
    if (is_sampled)
        return block.row ? ledger_weigh_block(block) : (struct weight){0};
    int64_t size = (int64_t)block.size;
    return (struct weight){size, block_footprint(self, block.size) - size, 1};
}

HOT int64_t footprint(struct weight weight)
{
    return weight.bytes + weight.extra;
}

/* `sign` says whether the block has just entered the table, or left it. */
NOT_INLINED static void note_large_block(const void *pointer, struct block block, int sign)
{
    if (block.has_ignored_bytes)
        return;
    if (selection == SELECT_EVERY_BLOCK && allocator_is_glibc() && glibc_block_is_mapped(pointer))
        owner_header()->mapped_block_bytes = arenas_count_mapped(sign * (int64_t)block.size);
    if (block.size >= REC_RANGED_BLOCK_BYTES && block.row && sign > 0)
        FEATURES_ANNOUNCE(large_block_begins, ((uintptr_t)pointer, block));
    else if (block.size >= REC_RANGED_BLOCK_BYTES && block.row)
        FEATURES_ANNOUNCE(large_block_ends, ((uintptr_t)pointer, block.size));
}

HOT void note_if_large(const void *pointer, struct block block, int sign)
{
    if (block.size >= LARGE_BLOCK_BYTES)
        note_large_block(pointer, block, sign);
}

/* The quick path serves only small blocks, so it pays nothing for this. */
NOT_INLINED static void note_regrowth(struct thread_state *self, struct block block,
                                      uint64_t old_size)
{
    struct rec_regrowth *all = self->totals->regrowths, *slot = all;
    for (struct rec_regrowth *each = all; each < all + REC_REGROWTHS && slot->row != block.row;
         each++)
        if (each->row == block.row || each->outgrown_bytes < slot->outgrown_bytes)
            slot = each;
    if (slot->row != block.row)
        *slot = (struct rec_regrowth){.row = block.row};
    slot->outgrown_bytes += (int64_t)old_size;
    if ((int64_t)block.size > slot->largest_bytes)
        slot->largest_bytes = (int64_t)block.size;
}

HOT void book_entry(struct thread_state *self, uint32_t id, struct entry entry)
{
    struct rec_row *row = row_at(id);
    if (likely(id < SLOT_ROWS && row_was_made_by(self, id) && ledger_ready_quickly(self, row)))
        ledger_write(self->totals, row, entry, false);
    else
        ledger_book(self, id, entry);
}

HOT void book_release(struct thread_state *self, uint32_t row, struct weight weight,
                      bool is_temporary, int64_t time, bool is_sampled)
{
    if (!is_sampled || live_is_estimated())
        live_fall(&self->live, weight.bytes);
    book_entry(self, row,
               (struct entry){.bytes = -weight.bytes,
                              .extra = -weight.extra,
                              .time = time,
                              .frees = weight.blocks,
                              .temporary = is_temporary ? weight.blocks : 0});
}

HOT bool is_newest(const struct thread_state *self, const struct old_block *old)
{
    return (uintptr_t)old->pointer == self->newest_block;
}

static void note_if_unknown(const struct old_block *old)
{
    if (!old->block.has_ignored_bytes && !owner_has_been_paused())
        owner_count(REC_UNKNOWN_FREES);
}

/* An address is handed out again only after its block has been freed, seen or not. */
HOT void clear_stale_blocks(struct thread_state *self, void *pointer, uint64_t size,
                            bool is_sampled)
{
    for (struct block stale; unlikely((stale = blocks_take_stale((uintptr_t)pointer, size)).row);) {
        struct weight weight = weigh(self, stale, is_sampled);
        owner_count(REC_STALE_BLOCKS);
        if (is_sampled)
            sampled_peak_count(&self->live, stale.size, 0, -1);
        book_release(self, stale.row, weight, false, footprint(weight), is_sampled);
    }
}

/* A sample's row may be 0 here, when only the block that it replaces was selected. */
HOT void book(struct thread_state *self, void *pointer, struct block block,
              const struct old_block *old, bool is_sampled)
{
    if (!is_sampled || block.row) {
        clear_stale_blocks(self, pointer, block.size, is_sampled);
        if (unlikely(!blocks_put((uintptr_t)pointer, block)))
            return;
        note_if_large(pointer, block, 1);
        if (is_sampled)
            sampled_peak_count(&self->live, block.size, pipeline_usable_size(pointer), 1);
        arenas_note_block(owner_header(), pointer, block.size);
    }
    if (!is_sampled && unlikely(old->pointer && !old->block.row))
        note_if_unknown(old);

    /* Massif's time moves by the difference. Samples are drawn apart, so theirs cannot cancel. */
    struct weight weight = weigh(self, block, is_sampled), old_weight = {0};
    int64_t time = footprint(weight);
    if (old->block.row) {
        if (!is_sampled && block.size >= LARGE_BLOCK_BYTES && block.size > old->block.size)
            note_regrowth(self, block, old->block.size);
        old_weight = weigh(self, old->block, is_sampled);
        time = is_sampled ? time : __builtin_llabs(time - footprint(old_weight));
    }
    bool is_due = is_sampled || timeline_spend(self, time);
    if (is_due)
        timeline_before(self);
    if (old->block.row)
        book_release(self, old->block.row, old_weight, is_newest(self, old),
                     is_sampled ? footprint(old_weight) : 0, is_sampled);
    if (!is_sampled || block.row)
        book_entry(self, block.row,
                   (struct entry){weight.bytes, weight.extra, time, .allocations = weight.blocks,
                                  .size = block.size});
    live_rise(&self->live, !is_sampled || live_is_estimated()
                               ? weight.bytes
                               : (int64_t)pipeline_usable_size(pointer));
    if (is_sampled && block.row)
        sampled_peak_note(&self->live);
    self->newest_block = (uintptr_t)pointer;
    if (is_due)
        timeline_after(self);
}

NOT_INLINED static void book_exactly(struct thread_state *self, void *pointer, struct block block,
                                     const struct old_block *old)
{
    book(self, pointer, block, old, false);
}

/* As in Massif, an ignored block stays so whoever resizes it, and what an ignored function adds to
 * a counted block is ignored. What it gives back is gone, though. The block still enters the table,
 * so that its release is expected, and so that the leak check can follow the pointers in it. */
static void book_ignored(struct thread_state *self, void *pointer, uint64_t size,
                         const struct old_block *old)
{
    struct block block = old->block;
    if (block.row && size < block.size) {
        block = (struct block){.row = rows_for_node(self, row_at(block.row)->node), .size = size};
        if (block.row)
            book_exactly(self, pointer, block, old);
    } else if (plan->options.ignore_fns.count > 0) { /* Otherwise, room for rows has run out. */
        clear_stale_blocks(self, pointer, size, false);
        blocks_put_ignored((uintptr_t)pointer, block, size);
        self->newest_block = (uintptr_t)pointer;
    }
}

HOT void book_in_row(struct thread_state *self, void *pointer, uint64_t size, uint32_t row,
                     const struct old_block *old)
{
    if (likely(row))
        book_exactly(self, pointer, (struct block){.row = row, .size = size}, old);
    else
        book_ignored(self, pointer, size, old);
}

void pipeline_book(struct thread_state *self, void *pointer, uint64_t size, uint32_t row)
{
    static const struct old_block none;
    book_in_row(self, pointer, size, row, &none);
}

NOT_INLINED static void allocated_among_samples(struct thread_state *self, void *pointer,
                                                uint64_t size, const struct old_block *old,
                                                hook_frame frame, enum callee callee)
{
    struct block block = {.size = size};
    if (sampler_draw(self, size)) {
        uint32_t grain = sampler_grain(self, &block);
        block.row = rows_for_node(self, unwind_call(&self->unwinder, frame, callee) |
                                            grain << REC_GRAIN_SHIFT);
        self->totals->samples += block.row != 0;
    }
    if (block.row || old->block.row)
        book(self, pointer, block, old, true);
    else if (!live_is_estimated())
        live_rise(&self->live, (int64_t)pipeline_usable_size(pointer));
    self->newest_block = (uintptr_t)pointer;
}

COLD static void announce_call(struct thread_state *self, void *new_block, hook_frame frame)
{
    FEATURES_ANNOUNCE(after_allocator, (self, new_block, frame));
}

void pipeline_allocated(struct thread_state *self, void *pointer, uint64_t size,
                        const struct old_block *old, hook_frame frame, enum callee callee)
{
    if (likely(selection == SELECT_EVERY_BLOCK)) {
        bool stays_ignored = unlikely(old->block.has_ignored_bytes) && !old->block.row;
        book_in_row(self, pointer, size, stays_ignored ? 0 : rows_for_stack(self, frame, callee),
                    old);
    } else if (selection == SELECT_A_SAMPLE) {
        allocated_among_samples(self, pointer, size, old, frame, callee);
    } else {
        announce_call(self, pointer, frame);
    }
}

NOT_INLINED static void take_unless_all_are_selected(struct thread_state *self,
                                                     struct old_block *old)
{
    if (is_bootstrap_block(old->pointer))
        return;
    old->block = blocks_take((uintptr_t)old->pointer);
    note_if_large(old->pointer, old->block, -1);
    if (selection == SELECT_NO_BLOCK)
        FEATURES_ANNOUNCE(before_release, (self, old->pointer));
    else if (!live_is_estimated())
        live_fall(&self->live, (int64_t)(old->usable_size = pipeline_usable_size(old->pointer)));
    if (selection == SELECT_A_SAMPLE && old->block.row)
        sampled_peak_count(&self->live, old->block.size, pipeline_usable_size(old->pointer), -1);
}

void pipeline_take(struct thread_state *self, struct old_block *old)
{
    if (unlikely(selection != SELECT_EVERY_BLOCK)) {
        take_unless_all_are_selected(self, old);
        return;
    }
    old->block = blocks_take((uintptr_t)old->pointer);
    if (unlikely(old->block.has_ignored_bytes)) {
        old->whole_size = old->block.size;
        old->block.size = blocks_take_counted_size((uintptr_t)old->pointer, old->block);
    }
    note_if_large(old->pointer, old->block, -1);
}

HOT void release(struct thread_state *self, const struct old_block *old, bool is_sampled)
{
    struct weight weight = weigh(self, old->block, is_sampled);
    bool is_due = is_sampled || timeline_spend(self, footprint(weight));
    if (is_due)
        timeline_before(self);
    book_release(self, old->block.row, weight, is_newest(self, old), footprint(weight), is_sampled);
    if (is_due)
        timeline_after(self);
}

void pipeline_released(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    if (likely(selection == SELECT_EVERY_BLOCK && old->block.row))
        release(self, old, false);
    else if (selection == SELECT_EVERY_BLOCK)
        note_if_unknown(old);
    else if (selection == SELECT_NO_BLOCK)
        announce_call(self, NULL, frame);
    else if (old->block.row)
        release(self, old, true);
}

void pipeline_kept(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    if (old->block.has_ignored_bytes)
        blocks_put_ignored((uintptr_t)old->pointer, old->block, old->whole_size);
    else if (old->block.row)
        blocks_put((uintptr_t)old->pointer, old->block);
    if (selection == SELECT_A_SAMPLE && old->block.row)
        sampled_peak_count(&self->live, old->block.size, pipeline_usable_size(old->pointer), 1);
    note_if_large(old->pointer, old->block, 1);
    if (selection == SELECT_A_SAMPLE)
        live_rise(&self->live, (int64_t)pipeline_usable_size(old->pointer));
    else if (selection == SELECT_NO_BLOCK)
        announce_call(self, old->pointer, frame);
}
