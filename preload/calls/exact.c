#include "preload/calls/exact.h"

#include "preload/count/ledger.h"
#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/process/timeline.h"

static void count_if_mapped(const void *pointer, struct block block, int sign)
{
    if (block.size >= LARGE_BLOCK_BYTES && allocator_is_glibc() && glibc_block_is_mapped(pointer))
        owner_header()->mapped_block_bytes = arenas_count_mapped(sign * (int64_t)block.size);
}

static struct block take(struct thread_state *self, void *pointer)
{
    (void)self;
    struct block block = blocks_take((uintptr_t)pointer);
    count_if_mapped(pointer, block, -1);
    return block;
}

static void book_release(struct thread_state *self, struct block block, bool is_temporary,
                         int64_t time)
{
    int64_t size = (int64_t)block.size;
    live_fall(&self->live, size);
    ledger_book(self, block.row,
                (struct entry){.bytes = -size,
                               .extra = size - block_footprint(self, block.size),
                               .time = time,
                               .frees = 1,
                               .temporary = is_temporary});
}

static void note_unknown_release(void)
{
    if (!owner_has_been_paused())
        owner_count(REC_UNKNOWN_FREES);
}

static void released(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    (void)frame;
    if (unlikely(!old->block.row)) {
        note_unknown_release();
        return;
    }
    int64_t time = block_footprint(self, old->block.size);
    bool is_due = timeline_spend(self, time);
    if (is_due)
        timeline_before(self);
    book_release(self, old->block, (uintptr_t)old->pointer == self->newest_block, time);
    if (is_due)
        timeline_after(self);
}

static void kept(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    (void)self, (void)frame;
    count_if_mapped(old->pointer, old->block, 1);
    if (old->block.row)
        blocks_put((uintptr_t)old->pointer, old->block);
}

void exact_book_allocation(struct thread_state *self, uintptr_t address, struct block block,
                           const struct old_block *old)
{
    /* An address is handed out again only after its block has been freed, seen or not. */
    for (struct block stale; unlikely((stale = blocks_take_stale(address, block.size)).row);) {
        owner_count(REC_STALE_BLOCKS);
        book_release(self, stale, false, block_footprint(self, stale.size));
    }
    if (unlikely(!block.row || !blocks_put(address, block)))
        return;
    count_if_mapped((void *)address, block, 1);
    arenas_note_block(owner_header(), (void *)address, block.size);
    if (unlikely(old->pointer && !old->block.row))
        note_unknown_release();

    int64_t size = (int64_t)block.size, footprint = block_footprint(self, block.size);
    int64_t time = old->block.row
                       ? __builtin_llabs(footprint - block_footprint(self, old->block.size))
                       : footprint;
    bool is_due = timeline_spend(self, time);
    if (is_due)
        timeline_before(self);
    if (old->block.row)
        book_release(self, old->block, (uintptr_t)old->pointer == self->newest_block, 0);
    ledger_book(self, block.row,
                (struct entry){size, footprint - size, time, .allocations = 1, .size = block.size});
    live_rise(&self->live, size);
    self->newest_block = address;
    if (is_due)
        timeline_after(self);
}

static void allocated(struct thread_state *self, void *pointer, uint64_t size,
                      const struct old_block *old, hook_frame frame)
{
    exact_book_allocation(self, (uintptr_t)pointer,
                          (struct block){.row = rows_for_stack(self, frame), .size = size}, old);
}

const struct method exact_method = {take, released, kept, allocated};
