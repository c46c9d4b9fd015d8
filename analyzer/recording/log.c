#include "analyzer/recording/log.h"

#include "analyzer/recording/reader.h"

static uint64_t take_number(struct log_cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; cursor->at < cursor->end && shift < 64; shift += 7) {
        unsigned char byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

bool log_next(const struct recording *recording, struct log_cursor *cursor, struct log_entry *entry)
{
    while (cursor->at == cursor->end) {
        if (!recording_next_chunk(recording, &cursor->chunk))
            return false;
        cursor->at = (const unsigned char *)cursor->chunk.bytes;
        cursor->end = cursor->at + (cursor->chunk.kind == REC_CHUNK_LOG ? cursor->chunk.size : 0);
    }
    uint64_t tagged_id = take_number(cursor);
    entry->kind = tagged_id % REC_LOG_KINDS;
    entry->id = tagged_id / REC_LOG_KINDS;
    entry->from = take_number(cursor) + 1;
    entry->to = entry->from + take_number(cursor);
    for (unsigned i = 0; i < rec_log_values(entry->kind); i++) {
        uint64_t zigzag = take_number(cursor);
        entry->values[i] = (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
    }
    return true;
}

static uint32_t site_of_row(const struct reader *reader, uint64_t id)
{
    return reader->rows[id].site - 1;
}

/* Returns false for an entry that does not count. */
static bool span_of_entry(const struct reader *reader, const struct log_entry *entry,
                          struct span *span)
{
    /* The row as it was read covers its own moment onwards. An entry from there on was written
     * later, or by a process that died before it could change the row. */
    if (entry->kind > REC_LOG_SUMS || entry->from >= moment_as_read(reader, entry) ||
        entry->from > reader->last_moment || entry->to <= entry->from)
        return false;
    span->from = (uint32_t)entry->from;
    span->to = entry->to > reader->last_moment ? reader->last_moment + 1 : (uint32_t)entry->to;
    span->values = entry->values;
    span->site = entry->kind == REC_LOG_SUMS ? NO_ID : site_of_row(reader, entry->id);
    return entry->kind == REC_LOG_SUMS || span->site != NO_ID;
}

void spans_visit(const struct reader *reader, void (*visit)(const struct span *span, void *context),
                 void *context)
{
    struct span span;
    struct log_cursor cursor = {0};
    for (struct log_entry entry; log_next(reader->recording, &cursor, &entry);)
        if (span_of_entry(reader, &entry, &span))
            visit(&span, context);
    uint32_t to = reader->last_moment + 1;
    for (size_t i = 0; i < reader->held_rows.count; i++) {
        uint32_t id = reader->held_rows.items[i];
        span = (struct span){site_of_row(reader, id), reader->rows[id].moment, to,
                             &reader->rows[id].bytes};
        if (span.site != NO_ID && span.from < to)
            visit(&span, context);
    }
    for (size_t i = 0; i < reader->totals.count; i++) {
        span =
            (struct span){NO_ID, reader->totals.items[i].moment, to, reader->totals.items[i].now};
        if (span.from < to)
            visit(&span, context);
    }
}
