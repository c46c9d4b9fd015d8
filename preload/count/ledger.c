#include "preload/count/ledger.h"

#include "preload/count/sampler.h"
#include "preload/store/plan.h"

enum {
    LONGEST_NUMBER = 10,
    NUMBERS_BEFORE_VALUES = 3,
    /* The log is extended while it still has room for what one call usually writes, so that the
     * call during which space runs out is still recorded whole. */
    LOG_MARGIN = 6 * (NUMBERS_BEFORE_VALUES + REC_SUMS) * LONGEST_NUMBER,
};

static _Atomic bool is_inheriting;

struct weight ledger_weigh_block(struct block block)
{
    uint64_t interval = (uint64_t)plan->options.sample_bytes,
             mask = (uint64_t)plan->options.alignment - 1;
    uint64_t bytes = interval ? sampler_weigh(block.size, interval) : block.size;
    uint32_t blocks = interval ? (uint32_t)(bytes / block.size) + block.rounds_up : 1;
    int64_t extra = (int64_t)(-block.size & mask) + plan->options.heap_admin;
    return (struct weight){(int64_t)bytes, extra * blocks, blocks};
}

static unsigned char *put_number(unsigned char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (unsigned char)(number | 0x80);
    *out++ = (unsigned char)number;
    return out;
}

/* Epochs from `first` up to `end`. */
struct epoch_span {
    uint32_t first, end;
};

static void log_values(struct stream *log, enum rec_log_kind kind, uint32_t id,
                       struct epoch_span span, const int64_t *values)
{
    uint32_t count = rec_log_values(kind), most = (NUMBERS_BEFORE_VALUES + count) * LONGEST_NUMBER;
    if (!stream_has_room(log, most + LOG_MARGIN) &&
        !stream_extend(log, REC_CHUNK_LOG, most + LOG_MARGIN) && !stream_has_room(log, most))
        return;
    unsigned char *start = stream_end(log);
    unsigned char *out = put_number(start, (uint64_t)id * REC_LOG_KINDS + kind);
    out = put_number(put_number(out, span.first), span.end - span.first);
    for (uint32_t i = 0; i < count; i++)
        out = put_number(out, (uint64_t)values[i] << 1 ^ (uint64_t)(values[i] >> 63));
    stream_commit(log, (uint32_t)(out - start));
}

static struct epoch_span span_between(uint64_t then, uint64_t now)
{
    return (struct epoch_span){(uint32_t)(then >> REC_EPOCH_SHIFT),
                               (uint32_t)(now >> REC_EPOCH_SHIFT)};
}

static bool may_hold_a_cut(const struct thread_state *self, struct epoch_span span)
{
    atomic_thread_fence(memory_order_acquire);
    return span.first < atomic_load_explicit(&self->live.header->cuts_end, memory_order_relaxed);
}

static void ready_row(struct thread_state *self, uint32_t id, struct rec_row *row, uint64_t now)
{
    uint64_t then = row_stamp(row);
    struct epoch_span span = span_between(then, now);
    if (span.first != span.end && row->bytes != 0)
        log_values(&self->log, REC_LOG_BYTES, id, span, &row->bytes);
    if (span.first != span.end && may_hold_a_cut(self, span))
        log_values(&self->log, REC_LOG_COUNTS, id, span,
                   (const int64_t[]){row->allocations, (int64_t)row->allocated_bytes, row->frees,
                                     row->node >= REC_ROW_IS_SHARED ? 0 : row->temporary});
    if ((then ^ now) & REC_PEAKS_MASK)
        row->peak_bytes = row->bytes;
    set_stamp(&row->stamp, (now & ~REC_THREAD_MASK) | (then & REC_THREAD_MASK));
}

static void ready_totals(struct thread_state *self, uint64_t now)
{
    struct rec_totals *totals = self->totals;
    uint64_t then = atomic_load_explicit(&totals->stamp, memory_order_relaxed);
    struct epoch_span span = span_between(then, now);
    if (span.first != span.end)
        log_values(&self->log, REC_LOG_SUMS, self->totals_id, span, totals->now);
    if (span.first != span.end && may_hold_a_cut(self, span))
        log_values(&self->log, REC_LOG_SIZES, self->totals_id, span,
                   (const int64_t *)totals->sizes);
    if ((then ^ now) & REC_PEAKS_MASK)
        totals_save_for_peak(totals);
    set_stamp(&totals->stamp, now);
}

HOT void ready(struct thread_state *self, uint32_t id, struct rec_row *row)
{
    uint64_t now = stamp_now(self);
    if ((row_stamp(row) ^ now) & ~REC_THREAD_MASK)
        ready_row(self, id, row, now);
    if (atomic_load_explicit(&self->totals->stamp, memory_order_relaxed) != now)
        ready_totals(self, now);
}

bool ledger_ready(struct thread_state *self, uint32_t id)
{
    struct rec_row *row = row_at(id);
    if (!row_is_own(self, row))
        return false;
    ready(self, id, row);
    return true;
}

static void book_for_another(struct thread_state *self, uint32_t origin, const struct entry *entry)
{
    uint32_t id = rows_hold_for_releases(self, origin);
    if (!id)
        return;
    struct rec_row *row = row_at(id);
    if (rec_stamp_thread(row_stamp(row)) == REC_THREAD_INHERITED) {
        if (is_inheriting && entry->bytes <= 0)
            ledger_inherit(origin, (struct weight){-entry->bytes, -entry->extra, entry->frees});
        if (entry->bytes < 0 && !entry->is_transfer)
            owner_header()->released_inheritance -= entry->bytes;
    }
    ready(self, id, row);
    ledger_write(self->totals, row, *entry, true);
    rows_let_go(row);
}

void ledger_book(struct thread_state *self, uint32_t id, struct entry entry)
{
    if ((id >= SLOT_ROWS || row_was_made_by(self, id)) && ledger_ready(self, id))
        ledger_write(self->totals, row_at(id), entry, false);
    else
        book_for_another(self, id, &entry);
}

void ledger_inherit(uint32_t origin, struct weight weight)
{
    const struct rec_row *made = row_at(origin);
    uint32_t id = thread_states_is_ancestor(rec_stamp_thread(row_stamp(made)))
                      ? rows_hold_shared(made->node, REC_THREAD_BASELINE)
                      : 0;
    if (!id)
        return;
    struct rec_row *row = row_at(id);
    row->peak_bytes = row->bytes += weight.bytes;
    row->frees += weight.blocks;
    rows_let_go(row);
    struct rec_header *header = owner_header();
    header->inherited_bytes += weight.bytes;
    header->inherited_extra_bytes += weight.extra;
}

void ledger_close_inheritance(void)
{
    is_inheriting = false;
}

void ledger_show_added_bytes(void)
{
    struct rec_header *header = owner_header();
    int64_t own = atomic_load_explicit(&header->live_bytes, memory_order_relaxed) +
                  header->released_inheritance;
    if (own > header->added_bytes)
        atomic_store_explicit(&header->added_bytes, own, memory_order_relaxed);
}

void ledger_after_fork(void)
{
    is_inheriting = true;
    rows_after_fork();
}
