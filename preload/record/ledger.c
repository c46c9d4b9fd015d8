#include "preload/record/ledger.h"

#include "preload/base/memory.h"

enum {
    FIRST_INDEX_SIZE = 64,
    /* The log is extended while it still has room for all that one call can write, so that the
     * call during which space runs out is still recorded whole. */
    LOG_MARGIN = 8 * REC_MAX_LOG_ENTRY,
};

struct row_key {
    uint32_t node, row;
    uint16_t thread;
};

static struct writer baseline;
static _Atomic int64_t released_inheritance;

static unsigned char *put_number(unsigned char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (unsigned char)(number | 0x80);
    *out++ = (unsigned char)number;
    return out;
}

void ledger_log(struct writer *self, uint32_t id, uint64_t then, uint64_t now)
{
    struct stream *log = &self->log;
    if (log->size - log->used < LOG_MARGIN && !stream_extend(log, REC_CHUNK_LOG, LOG_MARGIN) &&
        log->size - log->used < REC_MAX_LOG_ENTRY)
        return;
    const struct rec_row *row = row_at(id);
    bool is_tally = row->node == REC_TALLY_MARK;
    const int64_t *values = is_tally ? ((const struct rec_tally *)row)->now : &row->bytes;
    unsigned char *start = (unsigned char *)log->chunk + log->used;
    unsigned char *out = put_number(start, (uint64_t)id * 2 + is_tally);
    out = put_number(out, then >> REC_EPOCH_SHIFT);
    out = put_number(out, (now >> REC_EPOCH_SHIFT) - (then >> REC_EPOCH_SHIFT));
    for (int i = 0; i < (is_tally ? REC_SUMS : 1); i++)
        out = put_number(out, (uint64_t)values[i] << 1 ^ (uint64_t)(values[i] >> 63));
    stream_commit(log, (uint32_t)(out - start));
}

/* What was inherited was there before every epoch and peak. */
static uint64_t first_stamp(const struct writer *writer)
{
    return writer == &baseline ? 0 : stamp_now();
}

bool ledger_add_tally(struct writer *writer)
{
    struct rec_tally *tally = stream_reserve(&writer->rows, REC_CHUNK_ROWS, sizeof *tally);
    if (!tally)
        return false;
    tally->mark = REC_TALLY_MARK;
    atomic_init(&tally->stamp, first_stamp(writer));
    writer->tally = tally;
    writer->tally_id = (uint32_t)(stream_commit(&writer->rows, sizeof *tally) / sizeof *tally);
    return true;
}

uint32_t ledger_new_row(struct writer *self, uint32_t node, uint16_t thread)
{
    uint32_t size = sizeof(struct rec_row) * (recorder.tally_per_row ? 2 : 1);
    struct rec_row *row = stream_reserve(&self->rows, REC_CHUNK_ROWS, size);
    if (!row)
        return 0;
    uint32_t id = (uint32_t)((self->rows.offset + self->rows.used) / sizeof *row);
    row->node = node;
    row->thread = thread;
    row->writer = self->number;
    atomic_init(&row->stamp, first_stamp(self));
    if (recorder.tally_per_row) {
        struct rec_tally *tally = (struct rec_tally *)(row + 1);
        tally->mark = REC_TALLY_MARK;
        tally->row = id;
        atomic_init(&tally->stamp, first_stamp(self));
    }
    stream_commit(&self->rows, size);
    return id;
}

static struct row_key *index_find(const struct row_index *index, uint32_t node, uint16_t thread)
{
    for (uint32_t at = (uint32_t)((node + ((uint64_t)thread << 24)) * 0x9E3779B97F4A7C15U >> 32);;
         at++) {
        struct row_key *key = &index->keys[at & index->mask];
        if (!key->row || (key->node == node && key->thread == thread))
            return key;
    }
}

COLD static bool index_grow(struct row_index *index)
{
    uint32_t size = index->keys ? (index->mask + 1) * 2 : FIRST_INDEX_SIZE;
    struct row_index grown = {memory_take(size * sizeof(struct row_key)), size - 1, index->count};
    if (!grown.keys)
        return false;
    for (uint32_t i = 0; index->keys && i <= index->mask; i++)
        if (index->keys[i].row)
            *index_find(&grown, index->keys[i].node, index->keys[i].thread) = index->keys[i];
    *index = grown;
    return true;
}

uint32_t ledger_row(struct writer *self, uint32_t node, uint16_t thread)
{
    struct row_index *index = &self->index;
    if (unlikely(index->count >= index->mask / 4 * 3) && !index_grow(index))
        return 0;
    struct row_key *key = index_find(index, node, thread);
    if (unlikely(!key->row)) {
        *key = (struct row_key){node, ledger_new_row(self, node, thread), thread};
        index->count++;
    }
    return key->row;
}

uint32_t ledger_foreign_row(struct writer *self, uint32_t origin, uint64_t size)
{
    const struct rec_row *row = row_at(origin);
    if (origin >= recorder.first_own_row)
        return ledger_row(self, row->node, row->thread);
    if (!recorder.filed) {
        ledger_inherit(origin, size);
        released_inheritance += (int64_t)size;
    }
    return ledger_row(self, row->node, REC_THREAD_INHERITED);
}

void ledger_inherit(uint32_t origin, uint64_t size)
{
    if (origin >= recorder.first_own_row ||
        (!baseline.tally && !writer_prepare(&baseline, REC_WRITER_BASELINE)))
        return;
    uint32_t id = ledger_row(&baseline, row_at(origin)->node, REC_THREAD_INHERITED);
    if (!id)
        return;
    struct rec_row *row = row_at(id);
    struct rec_tally *tally =
        recorder.tally_per_row ? (struct rec_tally *)(row + 1) : baseline.tally;
    row->peak_bytes = row->bytes += (int64_t)size;
    row->allocations++;
    tally->at_peak[REC_BLOCKS] = ++tally->now[REC_BLOCKS];
    if (!recorder.pages_as_heap)
        tally->at_peak[REC_EXTRA] = tally->now[REC_EXTRA] += block_footprint(size) - (int64_t)size;
    recorder.header->inherited_bytes += (int64_t)size;
}

int64_t ledger_added_bytes(void)
{
    struct rec_header *header = recorder.header;
    int64_t own = __atomic_load_n(&header->level.total, __ATOMIC_RELAXED) + released_inheritance;
    own = own > level_high() ? own : level_high();
    if (own > header->added_bytes)
        header->added_bytes = own;
    return header->added_bytes;
}

void ledger_after_fork(void)
{
    baseline = (struct writer){0};
    released_inheritance = 0;
}
