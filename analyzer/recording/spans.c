#include "analyzer/recording/spans.h"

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
