/* Writes the JSON one record to a line, so that json-c never holds more than a record. The timeline
 * comes before the stacks, so that a file that was cut short is still of use. */
#include <pthread.h>

#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/model/estimates.h"
#include "analyzer/model/functions.h"
#include "analyzer/model/whole_run.h"

struct writer {
    const struct profile *profile;
    FILE *stream;
    struct function_table functions;
    size_t elements; /* Of the array being written. */
};

/* Takes over the value. */
static void write_value(const struct writer *writer, struct json_object *value)
{
    fputs(json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE), writer->stream);
    json_object_put(value);
}

static void write_key(const struct writer *writer, const char *key)
{
    fprintf(writer->stream, ",\n\"%s\": ", key);
}

static void write_member(const struct writer *writer, const char *key, struct json_object *value)
{
    write_key(writer, key);
    write_value(writer, value);
}

static void begin_array(struct writer *writer, const char *key)
{
    write_key(writer, key);
    fputc('[', writer->stream);
    writer->elements = 0;
}

static void write_element(struct writer *writer, struct json_object *value)
{
    fputs(writer->elements++ ? ",\n " : "\n ", writer->stream);
    write_value(writer, value);
}

static void end_array(const struct writer *writer)
{
    fputs(writer->elements ? "\n]" : "]", writer->stream);
}

static void write_records(struct writer *writer, const char *key, const struct json_field *fields,
                          struct json_rows rows)
{
    begin_array(writer, key);
    for (size_t i = 0; i < rows.count; i++)
        write_element(writer, json_record_new(fields, (char *)rows.items + i * rows.size));
    end_array(writer);
}

#define ROWS(array) ((struct json_rows){(array).items, (array).count, sizeof *(array).items})

struct json_object *json_ended_new(const struct ended *ended)
{
    struct json_object *object = json_record_new(json_ended_fields, ended);
    if (ended->how != ENDED_EXIT)
        json_put(object, "status", NULL);
    if (ended->how != ENDED_SIGNAL)
        json_put(object, "signal", NULL);
    return object;
}

void json_put_measures(struct json_object *object, const struct profile *profile,
                       const int64_t *measures, enum measure first)
{
    for (int measure = first; measure < MEASURE_COUNT; measure++) {
        bool measured = profile->totals[measure] != UNMEASURED;
        json_put(object, json_measure_keys[measure],
                 measured ? json_object_new_int64(measures[measure]) : NULL);
    }
}

static void put_growth(const struct writer *writer, struct json_object *object, int64_t rate)
{
    bool measured = writer->functions.growth_bytes_per_second != UNMEASURED;
    json_put(object, "growth_bytes_per_second", measured ? json_object_new_int64(rate) : NULL);
}

struct json_object *json_sampling_new(const struct profile *profile)
{
    return profile_is_sampled(profile) ? json_record_new(json_sampling_fields, &profile->sampling)
                                       : NULL;
}

static struct json_object *leaks_new(const struct inspection *inspection)
{
    static const char *const keys[LEAK_KINDS][2] = {{"definite_bytes", "definite_blocks"},
                                                    {"indirect_bytes", "indirect_blocks"},
                                                    {"possible_bytes", "possible_blocks"},
                                                    {"reachable_bytes", "reachable_blocks"},
                                                    {"suppressed_bytes", "suppressed_blocks"}};
    struct json_object *leaks = inspection ? json_object_new_object() : NULL;
    for (enum leak_kind leak_kind = 0; leaks && leak_kind < LEAK_KINDS; leak_kind++) {
        struct amount total = inspection_total(inspection, leak_kind);
        json_put(leaks, keys[leak_kind][0], json_figure_new(total.bytes));
        json_put(leaks, keys[leak_kind][1], json_figure_new(total.blocks));
    }
    return leaks;
}

struct json_object *json_suppression_new(const struct inspection *inspection, uint32_t rule)
{
    struct amount hidden = inspection_hidden_by(inspection, rule);
    struct json_object *object = json_object_new_object();
    json_put(object, "name", json_text_new(inspection->rules.items[rule]));
    json_put(object, "bytes", json_figure_new(hidden.bytes));
    json_put(object, "blocks", json_figure_new(hidden.blocks));
    return object;
}

struct json_object *json_summary_new(const struct profile *profile)
{
    const struct snapshot *snapshots = profile->snapshots.items;
    size_t peak = profile_peak_snapshot(profile);
    struct json_object *summary = json_object_new_object();
    json_put(summary, "peak_bytes", json_figure_new(snapshots[peak].heap_bytes));
    json_put(summary, "peak_bytes_margin", json_figure_new(profile_peak_margin(profile)));
    json_put(summary, "peak_time_ns", json_figure_new(snapshots[peak].time_ns));
    json_put(summary, "peak_snapshot", json_figure_new((int64_t)peak));
    json_put(summary, "duration_ns",
             json_figure_new(snapshots[profile->snapshots.count - 1].time_ns));
    for (int measure = MEASURE_PEAK_BYTES + 1; measure < MEASURE_COUNT; measure++)
        json_put(summary, json_measure_keys[measure],
                 json_figure_new(profile_total(profile, measure)));
    for (const struct json_field *field = json_summary_fields; field->key; field++)
        json_put(summary, field->key, json_field_new(field, profile));
    json_put(summary, "leaks", leaks_new(profile->inspection));
    return summary;
}

/* The names of a stack's functions, innermost first. */
static struct json_object *calls_new(const struct writer *writer, uint32_t stack)
{
    const struct function_index *index = &writer->functions.index;
    struct json_object *calls = json_object_new_array();
    for (; stack != 0; stack = writer->profile->stacks.items[stack].caller) {
        const uint32_t *first = &index->by_frame.first[writer->profile->stacks.items[stack].frame];
        for (uint32_t i = first[0]; i < first[1]; i++)
            json_object_array_add(
                calls, json_text_new(index->functions.items[index->by_frame.keys[i]].name));
    }
    return calls;
}

static struct json_object *failures_new(const struct writer *writer)
{
    if (writer->profile->failed_allocations <= 0)
        return NULL;
    struct json_object *failures = json_object_new_object();
    for (int kind = 0; kind < FAILURE_KINDS; kind++) {
        const struct failure *failure = &writer->profile->failures[kind];
        struct json_object *object = json_record_new(json_failure_fields, failure);
        json_put(object, "calls", calls_new(writer, failure->stack));
        json_put(failures, json_failure_keys[kind], object);
    }
    return failures;
}

static void write_snapshots(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    begin_array(writer, "snapshots");
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        struct snapshot snapshot = profile->snapshots.items[i];
        if (!profile->settings.stacks && snapshot.stacks_bytes == 0)
            snapshot.stacks_bytes = UNMEASURED;
        write_element(writer, json_record_new(json_snapshot_fields, &snapshot));
    }
    end_array(writer);
}

static void write_threads(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    struct figures *sums = xcalloc(profile->threads.count, sizeof *sums);
    for (size_t i = 0; i < profile->sites.count; i++)
        if (profile->sites.items[i].thread != NO_ID)
            figures_add_site(&sums[profile->sites.items[i].thread], &profile->sites.items[i], 0);
    begin_array(writer, "threads");
    for (size_t i = 0; i < profile->threads.count; i++) {
        struct json_object *thread =
            json_record_new(json_thread_fields, &profile->threads.items[i]);
        json_put_measures(thread, profile, sums[i].measures, 0);
        write_element(writer, thread);
    }
    end_array(writer);
    free(sums);
}

static void write_sizes(struct writer *writer)
{
    if (writer->profile->totals[MEASURE_ALLOCATIONS] == UNMEASURED) {
        write_member(writer, "sizes", NULL);
        return;
    }
    begin_array(writer, "sizes");
    for (int i = 0; i < SIZE_BUCKETS; i++) {
        uint64_t least = i ? (uint64_t)1 << (i - 1) : 0;
        struct json_size_bucket bucket = {least, i ? 2 * least - 1 : 0, writer->profile->sizes[i]};
        if (bucket.counts.allocations > 0)
            write_element(writer, json_record_new(json_size_fields, &bucket));
    }
    end_array(writer);
}

/* Leaves the table's object open. */
static void begin_table(const struct writer *writer, const struct json_table *table,
                        struct json_rows rows)
{
    write_key(writer, table->key);
    fprintf(writer->stream, "{\"count\": %zu", rows.count);
    for (const struct json_column *column = table->columns; column->key; column++) {
        fprintf(writer->stream, ",\n \"%s\": ", column->key);
        json_column_write(column, rows, writer->stream);
    }
}

static void write_table(const struct writer *writer, const struct json_table *table,
                        struct json_rows rows)
{
    begin_table(writer, table, rows);
    fputs("\n}", writer->stream);
}

static void write_sites(const struct writer *writer)
{
    const struct profile *profile = writer->profile;
    begin_table(writer, &json_sites, ROWS(profile->sites));
    for (int measure = 0; measure < MEASURE_COUNT; measure++) {
        struct json_column column = json_measure_column(measure);
        fprintf(writer->stream, ",\n \"%s\": ", column.key);
        if (profile->totals[measure] == UNMEASURED)
            write_value(writer, NULL);
        else
            json_column_write(&column, ROWS(profile->sites), writer->stream);
    }
    if (profile_heap_sites(profile) < profile->sites.count) {
        fprintf(writer->stream, ",\n \"%s\": ", json_kind_column.key);
        json_column_write(&json_kind_column, ROWS(profile->sites), writer->stream);
    }
    if (profile->types.count) {
        fprintf(writer->stream, ",\n \"%s\": ", json_type_column.key);
        json_column_write(&json_type_column, ROWS(profile->sites), writer->stream);
    }
    if (profile_is_sampled(profile)) {
        fprintf(writer->stream, ",\n \"%s\": ", json_grain_column.key);
        json_column_write(&json_grain_column, ROWS(profile->sites), writer->stream);
    }
    fputs("\n}", writer->stream);
}

/* Writes a name the first time that it is met. The profile keeps one copy of each text. */
static uint32_t name_id(struct writer *writer, struct id_map *ids, const char *name)
{
    if (!name)
        return NO_ID;
    uint32_t id = id_map_intern(ids, (uintptr_t)name, (uint32_t)writer->elements);
    if (id == writer->elements)
        write_element(writer, json_text_new(name));
    return id;
}

static void write_names_and_locations(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    ARRAY(struct json_location) stored = {0};
    ARRAY(struct json_callee) callees = {0};
    struct id_map ids = {0};
    begin_array(writer, "names");
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        if (frame->callee)
            array_push(&callees,
                       (struct json_callee){(uint32_t)i, name_id(writer, &ids, frame->callee)});
        for (uint32_t position = 0; position < frame->location_count; position++) {
            struct location location = profile->locations.items[frame->first_location + position];
            uint32_t function = name_id(writer, &ids, location.function);
            uint32_t file = name_id(writer, &ids, location.file);
            uint32_t qualified = name_id(writer, &ids, location.qualified);
            uint32_t defining_file = name_id(writer, &ids, location.defining_file);
            uint32_t symbol = name_id(writer, &ids, profile->inspection ? location.symbol : NULL);
            array_push(&stored,
                       (struct json_location){function, file, location.line, qualified,
                                              defining_file, location.defining_line, symbol});
        }
    }
    end_array(writer);
    write_table(writer, &json_locations, ROWS(stored));
    write_table(writer, &json_definitions, ROWS(stored));
    if (profile->inspection)
        write_table(writer, &json_symbols, ROWS(stored));
    write_table(writer, &json_callees, ROWS(callees));
    array_free(&callees);
    id_map_free(&ids);
    array_free(&stored);
}

static struct json_object *figures_new(const struct writer *writer, const struct figures *figures)
{
    struct json_object *object = json_object_new_object();
    json_put_measures(object, writer->profile, figures->measures, 0);
    put_growth(writer, object, figures->value);
    return object;
}

static void write_functions(struct writer *writer)
{
    begin_array(writer, "functions");
    for (size_t i = 0; i < writer->functions.rows.count; i++) {
        const struct function_row *row = &writer->functions.rows.items[i];
        struct json_object *object = json_object_new_object();
        json_put(object, "name", json_text_new(row->function->name));
        json_put(object, "file", json_text_new(row->function->file));
        json_put(object, "line",
                 row->function->line ? json_object_new_int64(row->function->line) : NULL);
        json_put(object, "module", json_text_new(row->function->module));
        json_put(object, "kind", json_object_new_string(json_frame_kinds[row->function->kind]));
        json_put(object, "self", figures_new(writer, &row->self));
        json_put(object, "total", figures_new(writer, &row->total));
        write_element(writer, object);
    }
    end_array(writer);
}

static void write_whole_run(struct writer *writer, const struct whole_run *run)
{
    write_member(writer, "run", run ? json_record_new(json_run_fields, run) : NULL);
    if (!run)
        return;
    write_records(writer, "run_processes", json_member_fields, ROWS(run->members));
    write_table(writer, &json_moments, ROWS(run->moments));
    write_table(writer, &json_holdings, ROWS(run->holdings));
}

static void write_inspection(struct writer *writer, const struct inspection *inspection)
{
    write_member(writer, "inspection",
                 inspection ? json_record_new(json_inspection_fields, inspection) : NULL);
    if (!inspection)
        return;
    write_records(writer, "roots", json_root_fields, ROWS(inspection->roots));
    begin_array(writer, "suppressions");
    for (uint32_t i = 0; i < inspection->rules.count; i++)
        write_element(writer, json_suppression_new(inspection, i));
    end_array(writer);
    write_table(writer, &json_findings, ROWS(inspection->findings));
    write_table(writer, &json_path_nodes, ROWS(inspection->path_nodes));
    write_table(writer, &json_live_sizes, ROWS(inspection->sizes));
    write_table(writer, &json_pins, ROWS(inspection->pins));
    write_table(writer, &json_wastes, ROWS(inspection->wastes));
    write_records(writer, "hop_fields", json_path_field_fields, ROWS(inspection->path_fields));
}

static void write_residency(const struct writer *writer, const struct residency *residency)
{
    write_member(writer, "residency",
                 residency ? json_record_new(json_residency_fields, residency) : NULL);
    if (residency)
        write_table(writer, &json_resident_sites, ROWS(residency->sites));
}

static void *build_functions(void *argument)
{
    struct writer *writer = argument;
    writer->functions = function_table_build(writer->profile);
    return NULL;
}

static void write_summary(const struct writer *writer)
{
    struct json_object *summary = json_summary_new(writer->profile);
    put_growth(writer, summary, writer->functions.growth_bytes_per_second);
    write_member(writer, "summary", summary);
    write_member(writer, "failures", failures_new(writer));
}

/* A large profile's functions take as long to work out as its tables take to write. So they get a
 * thread, and the summary, which needs them, moves behind the tables. */
void json_write(const struct profile *profile, FILE *stream)
{
    enum { MANY_SITES = 20000 };
    struct writer writer = {.profile = profile, .stream = stream};
    pthread_t thread;
    bool threaded = profile->sites.count >= MANY_SITES &&
                    pthread_create(&thread, NULL, build_functions, &writer) == 0;
    fprintf(stream, "{\n\"format\": \"%s\",\n\"version\": %d", JSON_FORMAT_NAME,
            JSON_FORMAT_VERSION);
    for (const struct json_field *field = json_head_fields; field->key; field++)
        write_member(&writer, field->key, json_field_new(field, profile));
    write_member(&writer, "sampling", json_sampling_new(profile));
    write_member(&writer, "ended", json_ended_new(&profile->ended));
    if (profile->lists_others)
        write_records(&writer, "other_processes", json_other_process_fields, ROWS(profile->others));
    else
        write_member(&writer, "other_processes", NULL);
    write_records(&writer, "warnings", json_warning_fields, ROWS(profile->warnings));
    if (!threaded) {
        build_functions(&writer);
        write_summary(&writer);
    }
    write_member(&writer, "settings", json_record_new(json_settings_fields, &profile->settings));
    write_snapshots(&writer);
    write_whole_run(&writer, profile->whole_run);
    write_threads(&writer);
    write_sizes(&writer);
    write_records(&writer, "pools", json_pool_fields, ROWS(profile->pools));
    write_records(&writer, "region_visits", json_region_visit_fields, ROWS(profile->region_visits));
    write_records(&writer, "modules", json_module_fields, ROWS(profile->modules));
    write_names_and_locations(&writer);
    write_table(&writer, &json_frames, ROWS(profile->frames));
    write_table(&writer, &json_stacks, ROWS(profile->stacks));
    write_records(&writer, "types", json_type_fields, ROWS(profile->types));
    write_sites(&writer);
    write_table(&writer, &json_changes, ROWS(profile->changes));
    write_table(&writer, &json_region_calls, ROWS(profile->region_calls));
    write_table(&writer, &json_mapped_changes, ROWS(profile->mapped.changes));
    write_table(&writer, &json_regrowths, ROWS(profile->regrowths));
    write_residency(&writer, profile->residency);
    write_inspection(&writer, profile->inspection);
    if (threaded) {
        pthread_join(thread, NULL);
        write_summary(&writer);
    }
    write_functions(&writer);
    fputs("\n}\n", stream);
    function_table_free(&writer.functions);
}
