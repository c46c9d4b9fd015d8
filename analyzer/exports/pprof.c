#include "analyzer/exports/pprof.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <math.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/exports/exports.h"
#include "analyzer/model/estimates.h"
#include "include/recording.h"

/* Pyroscope's limits, unless it is told otherwise. */
enum { MOST_SAMPLES = 16000, MOST_BYTES = 4 << 20, MOST_FRAMES = 1000 };

#define MERGED_STACKS "(smaller stacks)"

enum column { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, OTHER_METRIC, COLUMNS };

static const struct {
    const char *name, *unit;
    enum measure measure;
} usual_columns[OTHER_METRIC] = {
    {"alloc_objects", "count", MEASURE_ALLOCATIONS},
    {"alloc_space", "bytes", MEASURE_ALLOCATED_BYTES},
    {"inuse_objects", "count", MEASURE_LIVE_BLOCKS},
    {"inuse_space", "bytes", MEASURE_LIVE_BYTES},
};

/* Each table holds records of 32-bit numbers, equal ones once, and numbers them from 1 on. A record
 * refers to others by those numbers, and to nothing by 0. */
enum table { TEXTS, MAPPINGS, FUNCTIONS, LOCATIONS, SAMPLES, TABLES };

struct mapping_record {
    uint32_t file, build_id;
};

struct function_record {
    uint32_t name, file;
};

struct location_record {
    uint32_t mapping, function, line;
};

/* A sample's record is its labels, and then its locations, innermost first. */
enum { SAMPLE_PID, SAMPLE_THREAD, SAMPLE_LABELS };

struct values {
    int64_t columns[COLUMNS];
};

struct pprof {
    const struct weights *chosen;
    enum column default_column;
    bool has_column[COLUMNS];
    int64_t time_ns, sample_bytes;
    struct key_set tables[TABLES];
    ARRAY(struct values) values; /* By sample, less one. */
    ARRAY(uint32_t) scratch;
};

static uint32_t intern(struct pprof *pprof, enum table table, const void *record, size_t size)
{
    return key_bytes(&pprof->tables[table], 0, record, size);
}

static const void *record_of(const struct pprof *pprof, enum table table, uint32_t id, size_t *size)
{
    const struct key_part *part = &pprof->tables[table].parts.items[id - 1];
    if (size)
        *size = part->size;
    return pprof->tables[table].bytes.items + part->start;
}

static uint32_t intern_text(struct pprof *pprof, const char *text)
{
    if (!text || !*text)
        return 0;
    char *clean = export_text(text);
    uint32_t id = intern(pprof, TEXTS, clean, strlen(clean));
    free(clean);
    return id;
}

static uint32_t intern_location(struct pprof *pprof, uint32_t mapping, const char *name,
                                const char *file, uint32_t line)
{
    struct function_record function = {intern_text(pprof, name), intern_text(pprof, file)};
    struct location_record location = {mapping,
                                       intern(pprof, FUNCTIONS, &function, sizeof function), line};
    return intern(pprof, LOCATIONS, &location, sizeof location);
}

static void add_values(struct values *sum, const struct values *more)
{
    for (enum column column = 0; column < COLUMNS; column++)
        sum->columns[column] += more->columns[column];
}

struct pprof *pprof_new(const struct weights *chosen)
{
    struct pprof *pprof = xcalloc(1, sizeof *pprof);
    pprof->chosen = chosen;
    pprof->default_column = chosen ? OTHER_METRIC : INUSE_SPACE;
    for (enum column column = 0; column < OTHER_METRIC; column++) {
        pprof->has_column[column] = true;
        if (chosen && chosen->metric < METRIC_GROWTH && chosen->snapshot == NOT_GIVEN &&
            metric_measures[chosen->metric] == usual_columns[column].measure)
            pprof->default_column = column;
    }
    pprof->has_column[pprof->default_column] = true;
    return pprof;
}

/* Adding a profile. */

struct adding {
    struct pprof *pprof;
    const struct blame *blame;
    struct id_map mappings; /* By the address of a module's path. */
    uint32_t *locations;    /* By call site; 0 until it is needed. */
    uint32_t *threads;      /* Their names. */
    uint32_t pid;
};

static uint32_t intern_mapping(struct pprof *pprof, const char *path, const char *build_id)
{
    struct mapping_record mapping = {intern_text(pprof, path), intern_text(pprof, build_id)};
    return intern(pprof, MAPPINGS, &mapping, sizeof mapping);
}

/* The tools take the first mapping for the program's. */
static void add_mappings(struct adding *adding)
{
    const struct profile *profile = adding->blame->profile;
    const struct module *modules = profile->modules.items, *program = NULL;
    for (size_t i = 0; !program && i < profile->modules.count; i++)
        if (*modules[i].path && !strstr(lbasename(modules[i].path), ".so"))
            program = &modules[i];
    if (program)
        intern_mapping(adding->pprof, program->path, program->build_id);
    else
        intern_mapping(adding->pprof, profile->command.count ? profile->command.items[0] : NULL,
                       NULL);
    for (size_t i = 0; i < profile->modules.count; i++)
        id_map_intern(&adding->mappings, (uintptr_t)modules[i].path,
                      intern_mapping(adding->pprof, modules[i].path, modules[i].build_id));
}

static uint32_t location_of(struct adding *adding, uint32_t call_site)
{
    if (adding->locations[call_site])
        return adding->locations[call_site];
    const struct call_site *where = &adding->blame->call_sites[call_site];
    uint32_t mapping =
        id_map_get(&adding->mappings, (uintptr_t)blame_function(adding->blame, call_site)->module);
    char *name = blame_unique_name(adding->blame, where->function);
    adding->locations[call_site] = intern_location(adding->pprof, mapping == NO_ID ? 0 : mapping,
                                                   name, where->file, where->line);
    free(name);
    return adding->locations[call_site];
}

static void add_sample(struct adding *adding, const struct site *site, const struct values *values)
{
    struct pprof *pprof = adding->pprof;
    pprof->scratch.count = 0;
    array_push(&pprof->scratch, adding->pid);
    array_push(&pprof->scratch, site->thread == NO_ID ? 0 : adding->threads[site->thread]);
    for (struct cursor at = blame_first(adding->blame, site->stack); at.call_site != NO_ID;
         at = blame_next(adding->blame, at)) {
        if (pprof->scratch.count == SAMPLE_LABELS + MOST_FRAMES) {
            pprof->scratch.items[pprof->scratch.count - 1] =
                intern_location(pprof, 0, REC_NOTE_CUT, NULL, 0);
            break;
        }
        array_push(&pprof->scratch, location_of(adding, at.call_site));
    }
    uint32_t id =
        intern(pprof, SAMPLES, pprof->scratch.items, pprof->scratch.count * sizeof(uint32_t));
    if (id > pprof->values.count)
        array_push(&pprof->values, *values);
    else
        add_values(&pprof->values.items[id - 1], values);
}

static void note_profile(struct pprof *pprof, const struct profile *profile)
{
    for (enum column column = 0; column < OTHER_METRIC; column++)
        pprof->has_column[column] &= profile->totals[usual_columns[column].measure] != UNMEASURED;
    int64_t run_ns = profile->snapshots.items[profile->snapshots.count - 1].time_ns, time_ns;
    if (profile->started_at_us != UNMEASURED && run_ns != UNMEASURED &&
        !__builtin_mul_overflow(profile->started_at_us, 1000, &time_ns) &&
        !__builtin_add_overflow(time_ns, run_ns, &time_ns) && time_ns > pprof->time_ns)
        pprof->time_ns = time_ns;
    if (profile->sampling.interval_bytes > pprof->sample_bytes)
        pprof->sample_bytes = profile->sampling.interval_bytes;
}

void pprof_add(struct pprof *pprof, const struct blame *blame, bool labels_pid)
{
    const struct profile *profile = blame->profile;
    char *pid = labels_pid ? xasprintf("%" PRId64, profile->pid) : NULL;
    struct adding adding = {.pprof = pprof,
                            .blame = blame,
                            .locations = xcalloc(blame->call_site_count, sizeof(uint32_t)),
                            .threads = xcalloc(profile->threads.count, sizeof(uint32_t)),
                            .pid = intern_text(pprof, pid)};
    note_profile(pprof, profile);
    add_mappings(&adding);
    for (size_t i = 0; i < profile->threads.count; i++)
        adding.threads[i] = intern_text(pprof, profile->threads.items[i].name);
    for (size_t i = 0; i < profile->sites.count; i++) {
        struct values values = {0};
        for (enum column column = 0; blame->included[i] && column < COLUMNS; column++)
            if (pprof->has_column[column])
                values.columns[column] =
                    column == OTHER_METRIC
                        ? pprof->chosen->values[i]
                        : profile->sites.items[i].measures[usual_columns[column].measure];
        if (memcmp(&values, &(struct values){0}, sizeof values) != 0)
            add_sample(&adding, &profile->sites.items[i], &values);
    }
    id_map_free(&adding.mappings);
    free(adding.locations);
    free(adding.threads);
    free(pid);
}

/* Encoding: the protocol buffer of pprof's profile.proto. These are its field numbers. */

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2 };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_BUILD_ID = 6, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };
enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

struct message {
    ARRAY(unsigned char) bytes;
};

static void put_varint(struct message *message, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        array_push(&message->bytes, (unsigned char)(number | 0x80));
    array_push(&message->bytes, (unsigned char)number);
}

static void put_number(struct message *message, unsigned field, uint64_t number)
{
    put_varint(message, field << 3 | WIRE_NUMBER);
    put_varint(message, number);
}

static void put_bytes(struct message *message, unsigned field, const void *bytes, size_t size)
{
    put_varint(message, field << 3 | WIRE_BYTES);
    put_varint(message, size);
    array_reserve(&message->bytes, message->bytes.count + size);
    if (size)
        memcpy(message->bytes.items + message->bytes.count, bytes, size);
    message->bytes.count += size;
}

/* Empties `part`. */
static void put_message(struct message *message, unsigned field, struct message *part)
{
    put_bytes(message, field, part->bytes.items, part->bytes.count);
    part->bytes.count = 0;
}

/* Fields may come in any order, so a record is written when it is first needed. That leaves out
 * those of stacks that were merged, and gives the ids 1, 2, 3 and so on, as Parca demands. */
struct encoder {
    struct pprof *pprof;
    struct message profile;
    struct id_map written[SAMPLES]; /* By table: from a record's number to its id in the file. */
    struct message records[TABLES], inner, line;
};

/* False if the record has been written before. */
static bool takes_id(struct encoder *encoder, enum table table, uint32_t record, uint32_t *id)
{
    uint32_t fresh = (uint32_t)encoder->written[table].count + 1;
    *id = record ? id_map_intern(&encoder->written[table], record, fresh) : 0;
    return *id == fresh;
}

static uint32_t encode_text(struct encoder *encoder, uint32_t record)
{
    uint32_t id;
    size_t size;
    if (takes_id(encoder, TEXTS, record, &id)) {
        const char *text = record_of(encoder->pprof, TEXTS, record, &size);
        put_bytes(&encoder->profile, PROFILE_STRING, text, size);
    }
    return id;
}

static uint32_t encode_word(struct encoder *encoder, const char *text)
{
    return encode_text(encoder, intern_text(encoder->pprof, text));
}

static uint32_t encode_mapping(struct encoder *encoder, uint32_t record)
{
    uint32_t id;
    if (!takes_id(encoder, MAPPINGS, record, &id))
        return id;
    const struct mapping_record *mapping = record_of(encoder->pprof, MAPPINGS, record, NULL);
    struct message *message = &encoder->records[MAPPINGS];
    put_number(message, MAPPING_ID, id);
    put_number(message, MAPPING_FILE, encode_text(encoder, mapping->file));
    put_number(message, MAPPING_BUILD_ID, encode_text(encoder, mapping->build_id));
    put_number(message, MAPPING_HAS_FUNCTIONS, true); /* So that nobody looks for the binary. */
    put_message(&encoder->profile, PROFILE_MAPPING, message);
    return id;
}

static uint32_t encode_function(struct encoder *encoder, uint32_t record)
{
    uint32_t id;
    if (!takes_id(encoder, FUNCTIONS, record, &id))
        return id;
    const struct function_record *function = record_of(encoder->pprof, FUNCTIONS, record, NULL);
    struct message *message = &encoder->records[FUNCTIONS];
    put_number(message, FUNCTION_ID, id);
    put_number(message, FUNCTION_NAME, encode_text(encoder, function->name));
    put_number(message, FUNCTION_FILE, encode_text(encoder, function->file));
    put_message(&encoder->profile, PROFILE_FUNCTION, message);
    return id;
}

static uint32_t encode_location(struct encoder *encoder, uint32_t record)
{
    uint32_t id;
    if (!takes_id(encoder, LOCATIONS, record, &id))
        return id;
    const struct location_record *location = record_of(encoder->pprof, LOCATIONS, record, NULL);
    struct message *message = &encoder->records[LOCATIONS], *line = &encoder->line;
    put_number(message, LOCATION_ID, id);
    put_number(message, LOCATION_MAPPING, encode_mapping(encoder, location->mapping));
    put_number(line, LINE_FUNCTION, encode_function(encoder, location->function));
    put_number(line, LINE_NUMBER, location->line);
    put_message(message, LOCATION_LINE, line);
    put_message(&encoder->profile, PROFILE_LOCATION, message);
    return id;
}

static void encode_sample(struct encoder *encoder, const uint32_t *record, size_t count,
                          const struct values *values)
{
    static const char *const label_keys[SAMPLE_LABELS] = {"pid", "thread"};
    struct message *message = &encoder->records[SAMPLES], *inner = &encoder->inner;
    for (size_t i = SAMPLE_LABELS; i < count; i++)
        put_varint(inner, encode_location(encoder, record[i]));
    put_message(message, SAMPLE_LOCATIONS, inner);
    for (enum column column = 0; column < COLUMNS; column++)
        if (encoder->pprof->has_column[column])
            put_varint(inner, (uint64_t)values->columns[column]);
    put_message(message, SAMPLE_VALUES, inner);
    for (size_t i = 0; i < SAMPLE_LABELS; i++) {
        if (!record[i])
            continue;
        uint32_t key = intern(encoder->pprof, TEXTS, label_keys[i], strlen(label_keys[i]));
        put_number(inner, LABEL_KEY, encode_text(encoder, key));
        put_number(inner, LABEL_TEXT, encode_text(encoder, record[i]));
        put_message(message, SAMPLE_LABEL, inner);
    }
    put_message(&encoder->profile, PROFILE_SAMPLE, message);
}

static void encode_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    put_number(&encoder->inner, TYPE_NAME, encode_word(encoder, name));
    put_number(&encoder->inner, TYPE_UNIT, encode_word(encoder, unit));
    put_message(&encoder->profile, field, &encoder->inner);
}

/* It has no duration, which would make Parca take its figures for a difference. */
static void encode_head(struct encoder *encoder)
{
    const struct pprof *pprof = encoder->pprof;
    struct message *profile = &encoder->profile;
    put_bytes(profile, PROFILE_STRING, "", 0);
    for (enum column column = 0; column < COLUMNS; column++) {
        if (!pprof->has_column[column])
            continue;
        bool is_usual = column < OTHER_METRIC;
        const char *name =
            is_usual ? usual_columns[column].name : metric_infos[pprof->chosen->metric].name;
        const char *unit = is_usual                            ? usual_columns[column].unit
                           : pprof->chosen->unit == UNIT_COUNT ? "count"
                                                               : "bytes";
        encode_type(encoder, PROFILE_SAMPLE_TYPE, name, unit);
        if (column == pprof->default_column)
            put_number(profile, PROFILE_DEFAULT_TYPE, encode_word(encoder, name));
    }
    encode_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
    put_number(profile, PROFILE_PERIOD, pprof->sample_bytes ? (uint64_t)pprof->sample_bytes : 1);
    put_number(profile, PROFILE_TIME, (uint64_t)pprof->time_ns);
    if (pprof->sample_bytes)
        put_number(profile, PROFILE_COMMENT, encode_word(encoder, "Sampled: these are estimates"));
    encode_mapping(encoder, pprof->tables[MAPPINGS].parts.count > 0);
}

/* Fitting the stores' limits. */

struct rank {
    double share;
    uint32_t sample;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    if (a->share != b->share)
        return a->share > b->share ? -1 : 1;
    return (a->sample > b->sample) - (a->sample < b->sample);
}

/* Largest first, by the greatest share that each has of any type. The caller frees it. */
static struct rank *rank_samples(const struct pprof *pprof)
{
    struct rank *ranks = xcalloc(pprof->values.count, sizeof *ranks);
    for (enum column column = 0; column < COLUMNS; column++) {
        double total = 1;
        for (size_t i = 0; i < pprof->values.count; i++)
            total += fabs((double)pprof->values.items[i].columns[column]);
        for (size_t i = 0; i < pprof->values.count; i++) {
            double share = fabs((double)pprof->values.items[i].columns[column]) / total;
            ranks[i] = (struct rank){fmax(ranks[i].share, share), (uint32_t)i + 1};
        }
    }
    qsort(ranks, pprof->values.count, sizeof *ranks, compare_ranks);
    return ranks;
}

/* A merged stack keeps its process and its innermost line, for as long as there is `room`, so that
 * what a function allocated itself stays as it was. */
static void encode_merged(struct encoder *encoder, const struct rank *ranks, size_t count,
                          size_t room)
{
    struct pprof *pprof = encoder->pprof;
    struct group {
        uint32_t record[SAMPLE_LABELS + 2];
        struct values values;
    } *groups = xcalloc(room + 1, sizeof *groups);
    struct id_map ids = {0};
    uint32_t merged = intern_location(pprof, 0, MERGED_STACKS, NULL, 0);
    for (size_t i = 0; i < count; i++) {
        const uint32_t *record = record_of(pprof, SAMPLES, ranks[i].sample, NULL);
        uint64_t key = id_pair(record[SAMPLE_PID], record[SAMPLE_LABELS]);
        uint32_t id = ids.count < room ? id_map_intern(&ids, key, (uint32_t)ids.count)
                                       : id_map_get(&ids, key);
        struct group *group = &groups[id == NO_ID ? room : id];
        group->record[SAMPLE_PID] = id == NO_ID ? 0 : record[SAMPLE_PID];
        group->record[SAMPLE_LABELS] = id == NO_ID ? merged : record[SAMPLE_LABELS];
        group->record[SAMPLE_LABELS + 1] = merged;
        add_values(&group->values, &pprof->values.items[ranks[i].sample - 1]);
    }
    for (size_t i = 0; i <= room; i++)
        if (groups[i].record[SAMPLE_LABELS])
            encode_sample(encoder, groups[i].record, SAMPLE_LABELS + (i < room ? 2 : 1),
                          &groups[i].values);
    put_number(&encoder->profile, PROFILE_COMMENT,
               encode_word(encoder, "The smallest stacks are merged under " MERGED_STACKS));
    id_map_free(&ids);
    free(groups);
}

/* Writes at most `most` samples, and sets `merged` to the number that lost their callers. */
static struct message encode(struct pprof *pprof, const struct rank *ranks, size_t most,
                             size_t *merged)
{
    struct encoder encoder = {.pprof = pprof};
    size_t count = pprof->values.count, room = most / 4;
    size_t whole = count <= most ? count : most - room - 1;
    encode_head(&encoder);
    for (size_t i = 0; i < whole; i++) {
        size_t size;
        const uint32_t *record = record_of(pprof, SAMPLES, ranks[i].sample, &size);
        encode_sample(&encoder, record, size / sizeof *record,
                      &pprof->values.items[ranks[i].sample - 1]);
    }
    *merged = count - whole;
    if (*merged)
        encode_merged(&encoder, ranks + whole, *merged, room);
    for (enum table table = 0; table < TABLES; table++) {
        array_free(&encoder.records[table].bytes);
        if (table < SAMPLES)
            id_map_free(&encoder.written[table]);
    }
    array_free(&encoder.inner.bytes);
    array_free(&encoder.line.bytes);
    return encoder.profile;
}

static void write_gzipped(const struct message *message, FILE *stream)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (!compressor)
        xmalloc_failed(0);
    size_t room = libdeflate_gzip_compress_bound(compressor, message->bytes.count);
    char *packed = xmalloc(room);
    fwrite(packed, 1,
           libdeflate_gzip_compress(compressor, message->bytes.items, message->bytes.count, packed,
                                    room),
           stream);
    free(packed);
    libdeflate_free_compressor(compressor);
}

size_t pprof_finish(struct pprof *pprof, bool must_fit, FILE *stream)
{
    struct rank *ranks = rank_samples(pprof);
    size_t most =
        must_fit && pprof->values.count > MOST_SAMPLES ? MOST_SAMPLES : pprof->values.count;
    size_t merged;
    struct message profile = encode(pprof, ranks, most, &merged);
    while (must_fit && profile.bytes.count > MOST_BYTES && most > 1) {
        most = (size_t)fmax(1, 0.9 * (double)most * MOST_BYTES / (double)profile.bytes.count);
        array_free(&profile.bytes);
        profile = encode(pprof, ranks, most, &merged);
    }
    write_gzipped(&profile, stream);
    array_free(&profile.bytes);
    free(ranks);
    for (enum table table = 0; table < TABLES; table++)
        key_set_free(&pprof->tables[table]);
    array_free(&pprof->values);
    array_free(&pprof->scratch);
    free(pprof);
    return merged;
}
