#include "analyzer/recording/log.h"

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
