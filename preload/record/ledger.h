/* The ledger: rows and tallies, each with one writer. See include/recording.h. */
#pragma once

#include "preload/record/level.h"

/* What one call does to the figures of a snapshot. */
struct entry {
    int64_t bytes, blocks, extra, time;
};

HOT struct rec_row *row_at(uint32_t id)
{
    return store_at((uint64_t)id * sizeof(struct rec_row));
}

HOT uint64_t stamp_now(void)
{
    return atomic_load_explicit(&recorder.header->epoch_stamp, memory_order_relaxed) |
           (uint64_t)level_high();
}

/* Logs what the row or tally has held since the epoch of stamp `then`. */
void ledger_log(struct writer *self, uint32_t id, uint64_t then, uint64_t now);

/* Saves what the last peak and snapshot need, then books the entry. The level is the caller's. */
HOT void ledger_book(struct writer *self, uint32_t id, struct rec_row *row, struct entry entry)
{
    uint64_t now = stamp_now();
    uint64_t then = atomic_load_explicit(&row->stamp, memory_order_relaxed);
    if (then != now) {
        if (unlikely((then ^ now) > REC_HIGH_MASK) && row->bytes != 0)
            ledger_log(self, id, then, now);
        if ((then ^ now) & REC_HIGH_MASK)
            row->peak_bytes = row->bytes;
        atomic_store_explicit(&row->stamp, now, memory_order_release);
        atomic_thread_fence(memory_order_release);
    }
    row->bytes += entry.bytes;

    struct rec_tally *tally = self->tally;
    if (unlikely(recorder.tally_per_row))
        tally = (struct rec_tally *)(row + 1);
    then = atomic_load_explicit(&tally->stamp, memory_order_relaxed);
    if (then != now) {
        if (unlikely((then ^ now) > REC_HIGH_MASK))
            ledger_log(self, recorder.tally_per_row ? id + 1 : self->tally_id, then, now);
        if ((then ^ now) & REC_HIGH_MASK)
            for (int sum = 0; sum < REC_SUMS; sum++)
                tally->at_peak[sum] = tally->now[sum];
        atomic_store_explicit(&tally->stamp, now, memory_order_release);
        atomic_thread_fence(memory_order_release);
    }
    tally->now[REC_BLOCKS] += entry.blocks;
    tally->now[REC_EXTRA] += entry.extra;
    tally->now[REC_TIME] += entry.time;
}

/* What Massif takes a block to occupy. */
HOT int64_t block_footprint(uint64_t size)
{
    return (int64_t)(((size + recorder.alignment_mask) & ~recorder.alignment_mask) +
                     recorder.admin_bytes);
}

/* These return a row of this writer's, or 0 when there is no room for one. */
uint32_t ledger_row(struct writer *self, uint32_t node, uint16_t thread);
uint32_t ledger_new_row(struct writer *self, uint32_t node, uint16_t thread);

/* The row in which to book the release of a block that another writer, or an ancestor, made. */
uint32_t ledger_foreign_row(struct writer *self, uint32_t origin, uint64_t size);

bool ledger_add_tally(struct writer *writer);

/* A child learns what it inherited block by block: as each is released, and the rest when it gets a
 * file. This adds one to the state that every snapshot starts from. */
void ledger_inherit(uint32_t origin, uint64_t size);

/* The most that this process has held of its own. */
int64_t ledger_added_bytes(void);

void ledger_after_fork(void);
