/* Reads the JSON's members in the order that suits the model, whatever their order in the file.
 * What is worked out from the rest ("functions", most of "summary") and unknown keys are skipped.
 */
#include <inttypes.h>
#include <string.h>

#include "analyzer/formats/input.h"
#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/outline.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/model/estimates.h"
#include "analyzer/model/whole_run.h"

struct members {
    struct json_member *items;
    size_t count, capacity;
};

/* Once the input has failed, every step does nothing. */
struct reader {
    struct input *input;
    struct profile *profile;
    struct members top;
    bool cut_short;
    ARRAY(const char *) names;
};

static struct json_span find(const struct members *members, const char *key)
{
    return json_find(members->items, members->count, key);
}

/* Returns the cursor, which is then at the closing brace unless the text is cut or bad. */
static struct json_cursor list_members(struct reader *reader, struct json_span object,
                                       const char *name, struct members *members)
{
    struct json_cursor cursor;
    if (!json_cursor_open(&cursor, reader->input, object, '{', name))
        return cursor;
    for (struct json_member member; json_cursor_next(&cursor, &member);) {
        array_push(members, member);
        if (members->count > LIMIT_RECORD_VALUES)
            input_fail(json_at(reader->input, object.start),
                       "'%s' has more keys than the limit of %d", name, LIMIT_RECORD_VALUES);
    }
    return cursor;
}

/* Reads a value that stands alone. */
static void read_field(struct reader *reader, struct json_span span, const struct json_field *field,
                       void *record)
{
    struct json_object *value = json_parse(reader->input, span);
    const char *wanted = json_field_read(reader->profile, field, value, record);
    if (wanted && !reader->input->failed)
        input_fail(json_at(reader->input, span.start), "'%s' must be %s", field->key, wanted);
    json_object_put(value);
}

static void read_record(struct reader *reader, struct json_span span, const char *name,
                        const struct json_field *fields, void *record)
{
    struct json_cursor unused;
    if (reader->input->failed || !json_cursor_open(&unused, reader->input, span, '{', name))
        return;
    struct json_object *object = json_parse(reader->input, span);
    for (; fields->key && !reader->input->failed; fields++) {
        struct json_object *value = json_object_object_get(object, fields->key);
        const char *wanted = json_field_read(reader->profile, fields, value, record);
        if (wanted)
            input_fail(json_at(reader->input, span.start), "'%s' in '%s' must be %s", fields->key,
                       name, wanted);
    }
    json_object_put(object);
}

static void read_array(struct reader *reader, const char *key, size_t limit,
                       void (*read_element)(struct reader *reader, struct json_span element))
{
    struct json_cursor cursor;
    if (!json_cursor_open(&cursor, reader->input, find(&reader->top, key), '[', key))
        return;
    struct json_member element;
    for (size_t count = 1; json_cursor_next(&cursor, &element) && !element.value.cut; count++) {
        if (count > limit)
            input_fail(json_at(reader->input, element.value.start), "more %s than the limit of %zu",
                       key, limit);
        read_element(reader, element.value);
    }
}

static void read_warning(struct reader *reader, struct json_span element)
{
    struct warning warning = {0};
    read_record(reader, element, "warnings", json_warning_fields, &warning);
    array_push(&reader->profile->warnings, warning);
}

static void read_other_process(struct reader *reader, struct json_span element)
{
    struct other_process other = {0};
    read_record(reader, element, "other_processes", json_other_process_fields, &other);
    array_push(&reader->profile->others, other);
}

static void read_snapshot(struct reader *reader, struct json_span element)
{
    struct snapshot *snapshot = profile_add_snapshot(reader->profile);
    read_record(reader, element, "snapshots", json_snapshot_fields, snapshot);
    if (snapshot->stacks_bytes == UNMEASURED)
        snapshot->stacks_bytes = 0;
    if (snapshot > reader->profile->snapshots.items)
        snapshot->first_change = snapshot[-1].first_change + snapshot[-1].change_count;
}

static void read_thread(struct reader *reader, struct json_span element)
{
    struct thread thread = {0};
    read_record(reader, element, "threads", json_thread_fields, &thread);
    array_push(&reader->profile->threads, thread);
}

static void read_pool(struct reader *reader, struct json_span element)
{
    struct pool pool = {0};
    read_record(reader, element, "pools", json_pool_fields, &pool);
    array_push(&reader->profile->pools, pool);
}

static void read_type(struct reader *reader, struct json_span element)
{
    struct type type = {0};
    read_record(reader, element, "types", json_type_fields, &type);
    array_push(&reader->profile->types, type);
}

static void read_region_visits(struct reader *reader, struct json_span element)
{
    struct region_visits visits = {0};
    read_record(reader, element, "region_visits", json_region_visit_fields, &visits);
    array_push(&reader->profile->region_visits, visits);
}

static void read_module(struct reader *reader, struct json_span element)
{
    struct module module = {0};
    read_record(reader, element, "modules", json_module_fields, &module);
    array_push(&reader->profile->modules, module);
}

static void read_size(struct reader *reader, struct json_span element)
{
    struct json_size_bucket bucket = {0};
    read_record(reader, element, "sizes", json_size_fields, &bucket);
    int index = bucket.min_bytes ? 64 - __builtin_clzll(bucket.min_bytes) : 0;
    reader->profile->sizes[index] = bucket.counts;
}

static void read_name(struct reader *reader, struct json_span element)
{
    const char *name = NULL;
    read_field(reader, element, &(struct json_field){.key = "names", .type = FIELD_TEXT}, &name);
    array_push(&reader->names, name);
}

static bool is_null(struct json_span value)
{
    return !value.start || strncmp(value.start, "null", 4) == 0;
}

static void read_column(struct reader *reader, const struct members *members,
                        const struct json_column *column, struct json_rows rows, const char *name)
{
    struct json_span text = find(members, column->key);
    if (!reader->input->failed && (!text.start || !json_column_read(column, rows, text.start)))
        input_fail(json_at(reader->input, text.start),
                   "'%s' in '%s' must be a string of %zu comma-separated integers", column->key,
                   name, rows.count);
}

static void read_measures(struct reader *reader, const struct members *members,
                          struct json_rows rows)
{
    for (int measure = 0; measure < MEASURE_COUNT; measure++) {
        struct json_column column = json_measure_column(measure);
        if (is_null(find(members, column.key)))
            continue;
        read_column(reader, members, &column, rows, json_sites.key);
        reader->profile->totals[measure] = 0; /* Measured; summed once the sites are validated. */
    }
    if (!is_null(find(members, json_kind_column.key)))
        read_column(reader, members, &json_kind_column, rows, json_sites.key);
    if (!is_null(find(members, json_type_column.key)))
        read_column(reader, members, &json_type_column, rows, json_sites.key);
    if (profile_is_sampled(reader->profile))
        read_column(reader, members, &json_grain_column, rows, json_sites.key);
}

/* The caller frees the rows. */
static struct json_rows read_table(struct reader *reader, const struct json_table *table)
{
    struct json_span object = find(&reader->top, table->key);
    struct members members = {0};
    list_members(reader, object, table->key, &members);
    int64_t count = 0;
    read_field(reader, find(&members, "count"),
               &(struct json_field){.key = "count", .type = FIELD_FIGURE}, &count);
    if (count > LIMIT_ROWS)
        input_fail(json_at(reader->input, object.start), "more %s than the limit of %d", table->key,
                   LIMIT_ROWS);
    else if (!reader->input->failed && count > object.end - object.start)
        input_fail(json_at(reader->input, object.start), "'%s' has fewer rows than its 'count'",
                   table->key);
    struct json_rows rows = {.count = reader->input->failed ? 0 : (size_t)count,
                             .size = table->row_size};
    rows.items = xcalloc(rows.count, rows.size);
    for (const struct json_column *column = table->columns; column->key; column++)
        read_column(reader, &members, column, rows, table->key);
    if (table == &json_sites)
        read_measures(reader, &members, rows);
    array_free(&members);
    return rows;
}

#define READ_TABLE(reader, table, array)                                                           \
    do {                                                                                           \
        struct json_rows rows_read = read_table(reader, table);                                    \
        free((array)->items);                                                                      \
        (array)->items = rows_read.items;                                                          \
        (array)->count = (array)->capacity = rows_read.count;                                      \
    } while (0)

static const char *name_at(struct reader *reader, uint32_t id)
{
    if (id < reader->names.count)
        return reader->names.items[id];
    if (id != NO_ID)
        input_fail(json_at(reader->input, find(&reader->top, json_locations.key).start),
                   "a location refers to name %" PRIu32 ", which does not exist", id);
    return NULL;
}

/* No rows if the profile lacks the table. */
static struct json_rows read_optional_table(struct reader *reader, const struct json_table *table)
{
    struct json_span span = find(&reader->top, table->key);
    return span.start && !span.cut ? read_table(reader, table) : (struct json_rows){0};
}

static void read_more_of_locations(struct reader *reader, const struct json_table *table)
{
    struct json_span span = find(&reader->top, table->key);
    struct json_rows rows = read_optional_table(reader, table);
    const struct json_location *stored = rows.items;
    if (!reader->input->failed && span.start && !span.cut &&
        rows.count != reader->profile->locations.count)
        input_fail(json_at(reader->input, span.start), "'%s' must have a row for each location",
                   table->key);
    for (size_t i = 0; i < rows.count && !reader->input->failed; i++) {
        struct location *location = &reader->profile->locations.items[i];
        if (table == &json_symbols) {
            location->symbol = name_at(reader, stored[i].symbol);
        } else {
            location->qualified = name_at(reader, stored[i].qualified);
            location->defining_file = name_at(reader, stored[i].defining_file);
            location->defining_line = stored[i].defining_line;
        }
    }
    free(rows.items);
}

static void read_callees(struct reader *reader)
{
    struct json_rows rows = read_optional_table(reader, &json_callees);
    const struct json_callee *stored = rows.items;
    for (size_t i = 0; i < rows.count && !reader->input->failed; i++) {
        if (stored[i].frame < reader->profile->frames.count &&
            stored[i].symbol < reader->names.count)
            reader->profile->frames.items[stored[i].frame].callee =
                name_at(reader, stored[i].symbol);
        else
            input_fail(json_at(reader->input, find(&reader->top, json_callees.key).start),
                       "'%s' refers to a frame or a name that does not exist", json_callees.key);
    }
    free(rows.items);
}

static void read_frames(struct reader *reader)
{
    struct profile *profile = reader->profile;
    read_array(reader, "names", LIMIT_ROWS, read_name);
    struct json_rows rows = read_table(reader, &json_locations);
    const struct json_location *stored = rows.items;
    for (size_t i = 0; i < rows.count && !reader->input->failed; i++) {
        struct location location = {.function = name_at(reader, stored[i].function),
                                    .file = name_at(reader, stored[i].file),
                                    .line = stored[i].line};
        array_push(&profile->locations, location);
    }
    free(rows.items);
    read_more_of_locations(reader, &json_definitions);
    read_more_of_locations(reader, &json_symbols);
    READ_TABLE(reader, &json_frames, &profile->frames);
    read_callees(reader);
    for (size_t i = 1; i < profile->frames.count; i++) {
        struct frame *frame = &profile->frames.items[i];
        frame->first_location = frame[-1].first_location + frame[-1].location_count;
    }
}

static void read_summary(struct reader *reader)
{
    read_record(reader, find(&reader->top, "summary"), "summary", json_summary_fields,
                reader->profile);
    if (reader->profile->failed_allocations <= 0)
        return;
    struct members members = {0};
    list_members(reader, find(&reader->top, "failures"), "failures", &members);
    for (int kind = 0; kind < FAILURE_KINDS; kind++)
        read_record(reader, find(&members, json_failure_keys[kind]), json_failure_keys[kind],
                    json_failure_fields, &reader->profile->failures[kind]);
    array_free(&members);
}

static void read_timeline(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const struct members *top = &reader->top;
    for (const struct json_field *field = json_head_fields; field->key; field++)
        read_field(reader, find(top, field->key), field, profile);
    read_record(reader, find(top, "ended"), "ended", json_ended_fields, &profile->ended);
    read_record(reader, find(top, "settings"), "settings", json_settings_fields,
                &profile->settings);
    if (!is_null(find(top, "sampling")))
        read_record(reader, find(top, "sampling"), "sampling", json_sampling_fields,
                    &profile->sampling);
    profile->lists_others = !is_null(find(top, "other_processes"));
    if (profile->lists_others)
        read_array(reader, "other_processes", LIMIT_RECORDS, read_other_process);
    read_array(reader, "warnings", LIMIT_RECORDS, read_warning);
    read_array(reader, "snapshots", LIMIT_SNAPSHOTS, read_snapshot);
}

static void read_stacks(struct reader *reader)
{
    struct profile *profile = reader->profile;
    read_array(reader, "threads", LIMIT_RECORDS, read_thread);
    read_array(reader, "modules", LIMIT_RECORDS, read_module);
    if (!is_null(find(&reader->top, "sizes")))
        read_array(reader, "sizes", SIZE_BUCKETS, read_size);
    if (!is_null(find(&reader->top, "pools")))
        read_array(reader, "pools", LIMIT_RECORDS, read_pool);
    if (!is_null(find(&reader->top, "types")))
        read_array(reader, "types", LIMIT_RECORDS, read_type);
    if (!is_null(find(&reader->top, "region_visits")))
        read_array(reader, "region_visits", LIMIT_RECORDS, read_region_visits);
    if (!is_null(find(&reader->top, json_region_calls.key)))
        READ_TABLE(reader, &json_region_calls, &profile->region_calls);
    read_frames(reader);
    READ_TABLE(reader, &json_stacks, &profile->stacks);
    READ_TABLE(reader, &json_sites, &profile->sites);
    READ_TABLE(reader, &json_changes, &profile->changes);
}

static void read_member(struct reader *reader, struct json_span element)
{
    struct member member = {0};
    read_record(reader, element, "run_processes", json_member_fields, &member);
    array_push(&reader->profile->whole_run->members, member);
}

static void read_whole_run(struct reader *reader)
{
    struct json_span span = find(&reader->top, "run");
    if (is_null(span))
        return;
    struct whole_run *run = reader->profile->whole_run = xcalloc(1, sizeof *run);
    read_record(reader, span, "run", json_run_fields, run);
    read_array(reader, "run_processes", LIMIT_RECORDS, read_member);
    READ_TABLE(reader, &json_moments, &run->moments);
    READ_TABLE(reader, &json_holdings, &run->holdings);
    if (!reader->input->failed && !whole_run_settle(run))
        input_fail(json_at(reader->input, span.start),
                   "'run_moments', 'run_holdings' and 'run_processes' do not fit together");
}

static void read_beside_heap(struct reader *reader)
{
    struct profile *profile = reader->profile;
    if (!is_null(find(&reader->top, json_mapped_changes.key)))
        READ_TABLE(reader, &json_mapped_changes, &profile->mapped.changes);
    struct json_span span = find(&reader->top, "residency");
    if (is_null(span))
        return;
    profile->residency = xcalloc(1, sizeof *profile->residency);
    read_record(reader, span, "residency", json_residency_fields, profile->residency);
    READ_TABLE(reader, &json_resident_sites, &profile->residency->sites);
}

static void read_root(struct reader *reader, struct json_span element)
{
    struct root root = {0};
    read_record(reader, element, "roots", json_root_fields, &root);
    array_push(&reader->profile->inspection->roots, root);
}

static void read_suppression(struct reader *reader, struct json_span element)
{
    static const struct json_field fields[] = {{.key = "name", .type = FIELD_TEXT}, {0}};
    const char *name = NULL;
    read_record(reader, element, "suppressions", fields, &name);
    array_push(&reader->profile->inspection->rules, name);
}

static void read_path_field(struct reader *reader, struct json_span element)
{
    struct path_field field = {0};
    read_record(reader, element, "hop_fields", json_path_field_fields, &field);
    array_push(&reader->profile->inspection->path_fields, field);
}

static void read_inspection(struct reader *reader)
{
    struct json_span span = find(&reader->top, "inspection");
    if (is_null(span))
        return;
    struct inspection *inspection = reader->profile->inspection = xcalloc(1, sizeof *inspection);
    read_record(reader, span, "inspection", json_inspection_fields, inspection);
    read_array(reader, "roots", LIMIT_RECORDS, read_root);
    read_array(reader, "suppressions", LIMIT_RECORDS, read_suppression);
    READ_TABLE(reader, &json_findings, &inspection->findings);
    READ_TABLE(reader, &json_path_nodes, &inspection->path_nodes);
    READ_TABLE(reader, &json_live_sizes, &inspection->sizes);
    READ_TABLE(reader, &json_pins, &inspection->pins);
    if (!is_null(find(&reader->top, json_wastes.key)))
        READ_TABLE(reader, &json_wastes, &inspection->wastes);
    if (!is_null(find(&reader->top, "hop_fields")))
        read_array(reader, "hop_fields", LIMIT_RECORDS, read_path_field);
}

static bool all_whole(const struct reader *reader, const char *const *keys)
{
    for (; *keys; keys++)
        if (!find(&reader->top, *keys).start || find(&reader->top, *keys).cut)
            return false;
    return true;
}

static void forget_stacks(struct profile *profile)
{
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        struct snapshot *snapshot = &profile->snapshots.items[i];
        snapshot->has_sites = snapshot->detailed = false;
        snapshot->first_change = snapshot->change_count = 0;
    }
    for (int kind = 0; kind < FAILURE_KINDS; kind++) {
        profile->failures[kind].stack = 0;
        profile->failures[kind].thread = NO_ID;
    }
}

static void read_what_is_whole(struct reader *reader)
{
    static const char *const timeline_keys[] = {"format", "version",  "command",  "complete",
                                                "ended",  "warnings", "settings", NULL};
    static const char *const summary_keys[] = {"summary", "failures", NULL};
    static const char *const stack_keys[] = {"snapshots", "threads",   "sizes",  "modules",
                                             "names",     "locations", "frames", "stacks",
                                             "sites",     "changes",   NULL};
    struct profile *profile = reader->profile;
    if (all_whole(reader, timeline_keys) && find(&reader->top, "snapshots").start)
        read_timeline(reader);
    if (profile->snapshots.count == 0)
        input_fail(json_at(reader->input, strchr(reader->input->buffer.items, '\0')),
                   "the file ends before its first whole snapshot");
    if (all_whole(reader, summary_keys))
        read_summary(reader);
    bool has_stacks = all_whole(reader, stack_keys);
    if (has_stacks)
        read_stacks(reader);
    else
        forget_stacks(profile);
    profile->mapped.peak_bytes = UNMEASURED;
    profile->complete = false;
    profile_warn(profile, "file_cut_short", 1,
                 "the file is cut short; whole snapshots before that: %zu%s",
                 profile->snapshots.count, has_stacks ? "" : ", without their stacks");
}

static void check_format(struct reader *reader)
{
    static const char name[] = "\"" JSON_FORMAT_NAME "\"";
    struct json_span format = find(&reader->top, "format");
    struct json_span version = find(&reader->top, "version");
    if (reader->cut_short && (!format.start || !version.start || format.cut || version.cut))
        return;
    if (!format.start || strncmp(format.start, name, strlen(name)) != 0)
        input_fail(json_at(reader->input, format.start),
                   "this JSON is not a massline profile: it lacks \"format\": %s", name);
    int64_t number = 0;
    read_field(reader, version, &(struct json_field){.key = "version", .type = FIELD_FIGURE},
               &number);
    if (reader->input->failed || number == JSON_FORMAT_VERSION)
        return;
    input_fail(json_at(reader->input, version.start),
               "the profile has format version %" PRId64 ", and this massline reads version %d",
               number, JSON_FORMAT_VERSION);
    if (number > JSON_FORMAT_VERSION)
        reader->input->error->hint = "a newer massline wrote it; upgrade to read it";
}

static void read_outline(struct reader *reader)
{
    struct input *input = reader->input;
    char *start = input->buffer.items + input->position;
    struct json_span document = {.start = start + strspn(start, " \t\r\n")};
    struct json_cursor cursor = list_members(reader, document, "the profile", &reader->top);
    reader->cut_short = cursor.cut;
    if (input->failed || reader->top.count == 0)
        return;
    struct json_span last = reader->top.items[reader->top.count - 1].value;
    /* A lost quote or bracket also runs to the end of the file, but is no sound start of a value.
     */
    if (last.cut && last.value_count <= LIMIT_RECORD_VALUES)
        json_object_put(json_parse(input, last));
    const char *rest = cursor.cut ? "" : cursor.at + 1 + strspn(cursor.at + 1, " \t\r\n");
    if (*rest)
        input_fail(json_at(input, rest), "more text follows the end of the profile");
}

bool json_read(struct input *input, struct profile *profile)
{
    if (!input_read_all(input))
        return false;
    struct reader reader = {.input = input, .profile = profile};
    read_outline(&reader);
    check_format(&reader);
    if (reader.cut_short) {
        read_what_is_whole(&reader);
    } else {
        read_timeline(&reader);
        read_summary(&reader);
        read_stacks(&reader);
        read_whole_run(&reader);
        read_beside_heap(&reader);
        if (!is_null(find(&reader.top, json_regrowths.key)))
            READ_TABLE(&reader, &json_regrowths, &profile->regrowths);
        read_inspection(&reader);
    }
    array_free(&reader.top);
    array_free(&reader.names);
    array_free(&input->buffer);
    input->line_number = 0;
    struct error fault;
    return !input->failed &&
           (profile_validate(profile, &fault) || input_fail(input, "%s", fault.message));
}
