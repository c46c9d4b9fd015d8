/* What a call to the allocator does to the recording. This is the hot path: no lock, no system
 * call, and no write to a line that another thread uses. */
#pragma once

#include "preload/record/blocks.h"
#include "preload/record/pages.h"
#include "preload/record/stacks.h"
#include "preload/record/timeline.h"
#include "preload/unwind/unwind.h"

/* Books the release of a block whose address has been handed out again, unseen. */
void event_retire_stale(struct writer *self, struct slot *slot, uintptr_t address);

/* Returns the block's row without the mark, after forgetting the library that it stood for. */
uint32_t event_unload(uintptr_t address, uint32_t row);

/* Notes a request that the allocator refused. Works even after recording has stopped. */
void event_failure(uint64_t size, hook_frame frame);

HOT void event_book_allocation(struct writer *self, uint32_t id, uint64_t size, int64_t time)
{
    struct rec_row *row = row_at(id);
    int64_t extra = block_footprint(size) - (int64_t)size;
    ledger_book(self, id, row, (struct entry){(int64_t)size, 1, extra, time});
    row->allocations++;
    row->allocated_bytes += size;
    level_add(self, (int64_t)size);
    int bucket = size ? 64 - __builtin_clzll(size) : 0;
    self->sizes->buckets[bucket].allocations++;
    self->sizes->buckets[bucket].bytes += size;
}

HOT void event_book_release(struct writer *self, struct block block, bool is_temporary,
                            int64_t time)
{
    uint32_t id = block.row;
    struct rec_row *row = row_at(id);
    if (unlikely(row->writer != self->number || id < recorder.first_own_row)) {
        id = ledger_foreign_row(self, id, block.size);
        if (!id)
            return;
        row = row_at(id);
        is_temporary = false;
    }
    int64_t size = (int64_t)block.size;
    level_add(self, -size);
    ledger_book(self, id, row, (struct entry){-size, -1, size - block_footprint(block.size), time});
    row->frees++;
    row->temporary += is_temporary;
}

/* Takes a block's record out of the table. This must come before the allocator gets the block back
 * and may give its address to another thread. Row 0 means that there was none. */
HOT struct block event_detach(void *pointer)
{
    uintptr_t address = (uintptr_t)pointer;
    struct slot *slot = slot_find(address);
    if (unlikely(!slot))
        return (struct block){0};
    struct block block = slot_empty(slot, address);
    if (unlikely(block.row & SLOT_WATCHED))
        block.row = event_unload(address, block.row);
    return block;
}

/* Follows the release of a block that event_detach did not know. */
void event_unknown_release(struct writer *self, hook_frame frame);

HOT void event_release(struct writer *self, void *pointer, struct block block)
{
    int64_t time = block_footprint(block.size);
    bool is_overdrawn = (self->credit -= time) < 0;
    if (unlikely(is_overdrawn))
        timeline_before(self);
    event_book_release(self, block, (uintptr_t)pointer == self->newest_block, time);
    if (unlikely(is_overdrawn))
        timeline_after(self);
}

/* A new block, which replaces `old` unless the row of that is 0. The two are never live at once. */
HOT void event_allocation(struct writer *self, void *pointer, uint64_t size, void *old_pointer,
                          struct block old, hook_frame frame)
{
    if (unlikely(recorder.pages_as_heap)) {
        pages_after_allocator(self, pointer, frame);
        return;
    }
    uintptr_t address = (uintptr_t)pointer;
    struct slot *slot = slot_find(address);
    if (unlikely(!slot) && !(slot = slot_make(address)))
        return;
    __builtin_prefetch(slot, 1);
    uint32_t id = stacks_row(self, unwind(self, frame));
    if (unlikely(!id))
        return;
    if (unlikely(slot->row))
        event_retire_stale(self, slot, address);
    slot_fill(slot, address, (struct block){id, size});

    int64_t time = block_footprint(size);
    if (old.row)
        time = __builtin_llabs(time - block_footprint(old.size));
    bool is_overdrawn = (self->credit -= time) < 0;
    if (unlikely(is_overdrawn))
        timeline_before(self);
    if (old.row)
        event_book_release(self, old, (uintptr_t)old_pointer == self->newest_block, 0);
    event_book_allocation(self, id, size, time);
    self->newest_block = address;
    if (unlikely(is_overdrawn))
        timeline_after(self);
}
