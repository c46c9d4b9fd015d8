/* The ledger: books calls in rows, in the thread state's totals and in the live total, having first
 * saved what the last peak and snapshot need of them. See include/recording.h. */
#pragma once

#include "preload/count/blocks.h"
#include "preload/count/rows.h"

/* What a block counts for, which need not be its size. */
struct weight {
    int64_t bytes, extra;
    uint32_t blocks;
};

/* What one call does to the figures. */
struct entry {
    int64_t bytes, extra, time;
    uint32_t allocations, frees, temporary;
    uint64_t size;    /* Of the blocks allocated. */
    bool is_transfer; /* Bytes that a pool takes from a block, or gives back. */
};

/* What Massif takes a block to occupy. */
HOT int64_t block_footprint(const struct thread_state *self, uint64_t size)
{
    return (int64_t)(((size - 1) | self->alignment_mask) + self->admin_bytes_and_one);
}

/* Under --sample, a block also stands for those that were not taken. */
struct weight ledger_weigh_block(struct block block);

HOT void totals_save_for_peak(struct rec_totals *totals)
{
#pragma GCC unroll 4
    for (int sum = 0; sum < REC_SUMS; sum++) {
        totals->at_peak[sum] = totals->now[sum];
        keep_order(); /* One wide load would wait for the last call's narrow stores. */
    }
}

HOT void set_stamp(_Atomic uint64_t *stamp, uint64_t now)
{
    atomic_store_explicit(stamp, now, memory_order_release);
    atomic_thread_fence(memory_order_release);
}

/* Readies a row for ledger_write, if that is quickly done. False if an epoch has closed since it
 * was last touched, or it is not the thread's own. */
HOT bool ledger_ready_quickly(struct thread_state *self, struct rec_row *row)
{
    uint64_t now = stamp_now(self);
    /* The thread state's totals were stamped along with the row, so they are at least as new. */
    if (likely(own_read(row->stamp) == now))
        return true;
    if (unlikely((row_stamp(row) ^ now) > REC_PEAKS_MASK))
        return false;
    row->peak_bytes = row->bytes;
    set_stamp(&row->stamp, now);
    if (atomic_load_explicit(&self->totals->stamp, memory_order_relaxed) != now) {
        totals_save_for_peak(self->totals);
        set_stamp(&self->totals->stamp, now);
    }
    return true;
}

/* The same in any case, but that of a row that is not the thread's own. */
bool ledger_ready(struct thread_state *self, uint32_t id);

/* A reader that finds the counts of rows and totals equal has caught no call half way. */
HOT void ledger_write(struct rec_totals *totals, struct rec_row *row, struct entry entry,
                      bool is_shared)
{
    row->allocations += entry.allocations;
    row->frees += entry.frees;
    atomic_thread_fence(memory_order_release);
    if (!is_shared)
        row->temporary += entry.temporary;
    row->bytes += entry.bytes;
    if (entry.bytes >= 0 && !entry.frees && !entry.is_transfer)
        row->allocated_bytes += (uint64_t)entry.bytes;
    if (entry.bytes >= 0 && entry.allocations) {
        size_t bucket = 63U ^ (unsigned)__builtin_clzll(entry.size * 2 + 1);
        totals->sizes[bucket][0] += entry.allocations;
        totals->sizes[bucket][1] += entry.bytes;
    }
    totals->now[REC_TIME] += entry.time;
    keep_order();
    totals->now[REC_EXTRA] += entry.extra;
    atomic_thread_fence(memory_order_release);
    totals->now[REC_ALLOCATIONS] += entry.allocations;
    totals->now[REC_FREES] += entry.frees;
}

/* Books the entry against the row, whoever's that is. The live total is the caller's: see live.h.
 */
void ledger_book(struct thread_state *self, uint32_t id, struct entry entry);

/* A child learns what it inherited block by block: as each is released, and the rest when it gets a
 * file. This adds one to the state that every snapshot starts from, unless the child made it. */
void ledger_inherit(uint32_t origin, struct weight weight);

/* Says that every inherited block has now been passed to ledger_inherit. */
void ledger_close_inheritance(void);

/* Updates the header's `added_bytes`: the most that this process has held, beyond what it
 * inherited.
 */
void ledger_show_added_bytes(void);

void ledger_after_fork(void);
