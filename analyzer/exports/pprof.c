/* pprof's format: the protocol buffer of its profile.proto, gzipped. */
#include <string.h>
#include <zlib.h>

#include "analyzer/base/text_set.h"
#include "analyzer/exports/exports.h"

/* Field numbers. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_COMMENT = 13,
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUE = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2 };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2,
    ONLY_MAPPING = 1,
    CHUNK_BYTES = 1 << 16,
    GZIP_WRAPPER = 16
};

struct message {
    ARRAY(unsigned char) bytes;
};

struct writer {
    const struct blame *blame;
    FILE *stream;
    z_stream gzip;
    struct message profile; /* The part that is not yet compressed. */
    struct message outer, inner;
    struct key_set strings;
};

static void add_varint(struct message *message, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        array_push(&message->bytes, (unsigned char)(number | 0x80));
    array_push(&message->bytes, (unsigned char)number);
}

static void add_number(struct message *message, unsigned field, uint64_t number)
{
    add_varint(message, field << 3 | WIRE_NUMBER);
    add_varint(message, number);
}

static void add_bytes(struct message *message, unsigned field, const void *bytes, size_t size)
{
    add_varint(message, field << 3 | WIRE_BYTES);
    add_varint(message, size);
    for (size_t i = 0; i < size; i++)
        array_push(&message->bytes, ((const unsigned char *)bytes)[i]);
}

/* Empties `part`. */
static void add_message(struct message *message, unsigned field, struct message *part)
{
    add_bytes(message, field, part->bytes.items, part->bytes.count);
    part->bytes.count = 0;
}

/* Fields may come in any order, so a text joins the table when it is first needed. */
static void add_text(struct writer *writer, struct message *message, unsigned field,
                     const char *text)
{
    if (!text)
        return;
    uint32_t fresh = (uint32_t)writer->strings.parts.count + 1;
    uint32_t id = key_text(&writer->strings, 0, text);
    if (id == fresh) {
        char *clean = export_text(text);
        add_bytes(&writer->profile, PROFILE_STRING, clean, strlen(clean));
        free(clean);
    }
    add_number(message, field, id);
}

static void compress_pending(struct writer *writer, int flush)
{
    unsigned char chunk[CHUNK_BYTES];
    writer->gzip.next_in = writer->profile.bytes.items;
    writer->gzip.avail_in = (unsigned)writer->profile.bytes.count;
    do {
        writer->gzip.next_out = chunk;
        writer->gzip.avail_out = sizeof chunk;
        deflate(&writer->gzip, flush);
        fwrite(chunk, 1, sizeof chunk - writer->gzip.avail_out, writer->stream);
    } while (writer->gzip.avail_out == 0);
    writer->profile.bytes.count = 0;
}

static void finish_record(struct writer *writer, unsigned field)
{
    add_message(&writer->profile, field, &writer->outer);
    if (writer->profile.bytes.count >= CHUNK_BYTES)
        compress_pending(writer, Z_NO_FLUSH);
}

static void write_head(struct writer *writer, const struct weights *weights)
{
    const struct profile *profile = writer->blame->profile;
    add_bytes(&writer->profile, PROFILE_STRING, "", 0);
    add_text(writer, &writer->outer, TYPE_NAME, metric_infos[weights->metric].name);
    add_text(writer, &writer->outer, TYPE_UNIT, weights->unit == UNIT_COUNT ? "count" : "bytes");
    finish_record(writer, PROFILE_SAMPLE_TYPE);
    /* This keeps pprof from looking for binaries. */
    add_number(&writer->outer, MAPPING_ID, ONLY_MAPPING);
    add_text(writer, &writer->outer, MAPPING_FILE,
             profile->command.count ? profile->command.items[0] : NULL);
    add_number(&writer->outer, MAPPING_HAS_FUNCTIONS, true);
    finish_record(writer, PROFILE_MAPPING);
}

/* Each call site is a location with a function of its own, as pprof keeps the file in the function.
 */
static void write_call_site(struct writer *writer, uint32_t call_site)
{
    const struct call_site *where = &writer->blame->call_sites[call_site];
    add_number(&writer->outer, FUNCTION_ID, call_site + 1);
    char *name = blame_unique_name(writer->blame, where->function);
    add_text(writer, &writer->outer, FUNCTION_NAME, name);
    free(name);
    add_text(writer, &writer->outer, FUNCTION_FILE, where->file);
    finish_record(writer, PROFILE_FUNCTION);
    add_number(&writer->inner, LINE_FUNCTION, call_site + 1);
    add_number(&writer->inner, LINE_NUMBER, where->line);
    add_number(&writer->outer, LOCATION_ID, call_site + 1);
    add_number(&writer->outer, LOCATION_MAPPING, ONLY_MAPPING);
    add_message(&writer->outer, LOCATION_LINE, &writer->inner);
    finish_record(writer, PROFILE_LOCATION);
}

static void write_sample(struct writer *writer, const struct site *site, int64_t value, bool *used)
{
    const struct blame *blame = writer->blame;
    for (struct cursor at = blame_first(blame, site->stack); at.call_site != NO_ID;
         at = blame_next(blame, at)) {
        add_varint(&writer->inner, at.call_site + 1);
        used[at.call_site] = true;
    }
    add_message(&writer->outer, SAMPLE_LOCATIONS, &writer->inner);
    add_number(&writer->outer, SAMPLE_VALUE, (uint64_t)value);
    if (site->thread != NO_ID && blame->profile->threads.items[site->thread].name) {
        add_text(writer, &writer->inner, LABEL_KEY, "thread");
        add_text(writer, &writer->inner, LABEL_TEXT,
                 blame->profile->threads.items[site->thread].name);
        add_message(&writer->outer, SAMPLE_LABEL, &writer->inner);
    }
    finish_record(writer, PROFILE_SAMPLE);
}

static void *allocate_for_zlib(void *context, unsigned count, unsigned size)
{
    (void)context;
    return xcalloc(count, size);
}

void export_pprof(const struct blame *blame, const struct weights *weights, FILE *stream)
{
    struct writer writer = {.blame = blame, .stream = stream, .gzip.zalloc = allocate_for_zlib};
    deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MAX_MEM_LEVEL,
                 Z_DEFAULT_STRATEGY);
    write_head(&writer, weights);
    if (weights->margin != UNMEASURED)
        add_text(&writer, &writer.profile, PROFILE_COMMENT, "Sampled: these are estimates");
    bool *used = xcalloc(blame->call_site_count, sizeof *used);
    for (size_t i = 0; i < blame->profile->sites.count; i++)
        if (weights->values[i])
            write_sample(&writer, &blame->profile->sites.items[i], weights->values[i], used);
    for (uint32_t call_site = 0; call_site < blame->call_site_count; call_site++)
        if (used[call_site])
            write_call_site(&writer, call_site);
    compress_pending(&writer, Z_FINISH);
    deflateEnd(&writer.gzip);
    free(used);
    array_free(&writer.profile.bytes);
    array_free(&writer.outer.bytes);
    array_free(&writer.inner.bytes);
    key_set_free(&writer.strings);
}
