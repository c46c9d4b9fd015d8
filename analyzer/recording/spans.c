#include "analyzer/recording/spans.h"

static uint32_t site_of_row(const struct reader *reader, uint64_t id)
{
    uint32_t site = id < reader->row_count ? reader->rows[id].owner - 1 : NO_ID;
    if (site >= reader->read_site_count)
        return NO_ID;
    return reader->site_ids ? reader->site_ids[site] : site;
}

bool tally_is_ignored(const struct reader *reader, const struct tally_state *tally)
{
    return tally->row && site_of_row(reader, tally->row) == NO_ID;
}

static uint64_t take_number(const unsigned char **at, const unsigned char *end)
{
    uint64_t number = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        unsigned char byte = *(*at)++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* Returns false for an entry that does not count. */
static bool take_entry(const struct reader *reader, const unsigned char **at,
                       const unsigned char *end, struct span *span)
{
    uint64_t tagged_id = take_number(at, end), id = tagged_id / 2;
    uint64_t from = take_number(at, end) + 1, to = from + take_number(at, end);
    bool is_tally = tagged_id % 2;
    for (int i = 0; i < (is_tally ? REC_SUMS : 1); i++) {
        uint64_t zigzag = take_number(at, end);
        span->values[i] = (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
    }
    /* The row as it was read covers its own moment onwards. An entry from there on was written
     * later, or by a process that died before it could change the row. */
    if (id >= reader->row_count || from >= reader->rows[id].moment || from > reader->last_moment ||
        to <= from)
        return false;
    span->from = (uint32_t)from;
    span->to = to > reader->last_moment ? reader->last_moment + 1 : (uint32_t)to;
    span->site = is_tally ? NO_ID : site_of_row(reader, id);
    uint32_t tally = reader->rows[id].owner - 1;
    return is_tally ? tally < reader->tallies.count &&
                          !tally_is_ignored(reader, &reader->tallies.items[tally])
                    : span->site != NO_ID;
}

void spans_visit(const struct reader *reader, void (*visit)(const struct span *span, void *context),
                 void *context)
{
    struct span span = {0};
    for (struct chunk_view chunk = {0}; recording_next_chunk(reader->recording, &chunk);) {
        const unsigned char *at = (const unsigned char *)chunk.bytes, *end = at + chunk.size;
        while (chunk.kind == REC_CHUNK_LOG && at < end)
            if (take_entry(reader, &at, end, &span))
                visit(&span, context);
    }
    uint32_t to = reader->last_moment + 1;
    for (size_t i = 0; i < reader->held_rows.count; i++) {
        uint32_t id = reader->held_rows.items[i];
        span = (struct span){
            site_of_row(reader, id), reader->rows[id].moment, to, {reader->rows[id].bytes}};
        if (span.site != NO_ID && span.from < to)
            visit(&span, context);
    }
    for (size_t i = 0; i < reader->tallies.count; i++) {
        const struct tally_state *tally = &reader->tallies.items[i];
        span = (struct span){NO_ID,
                             reader->rows[tally->id].moment,
                             to,
                             {tally->now[0], tally->now[1], tally->now[2]}};
        if (span.from < to && !tally_is_ignored(reader, tally))
            visit(&span, context);
    }
}
