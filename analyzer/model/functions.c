#include "analyzer/model/functions.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/model/growth.h"
#include "analyzer/model/python_frames.h"

static bool is_source_file(const char *file)
{
    static const char *const extensions[] = {".c", ".cc", ".cpp", ".cxx", ".C"};
    const char *extension = file ? strrchr(file, '.') : NULL;
    for (size_t i = 0; extension && i < sizeof extensions / sizeof *extensions; i++)
        if (strcmp(extension, extensions[i]) == 0)
            return true;
    return false;
}

static struct location location_at(const struct profile *profile, const struct frame *frame,
                                   uint32_t position)
{
    if (position >= frame->location_count)
        return (struct location){0};
    return profile->locations.items[frame->first_location + position];
}

/* Static and inlined functions of two files may share a name. But where inlining is not described,
 * one function's lines lie in many headers, so those do not tell functions apart. */
static bool has_telling_file(const struct location *location, bool is_inlined)
{
    return location->defining_file ||
           (location->file && (is_inlined || is_source_file(location->file)));
}

static char *name_by_address(const struct profile *profile, const struct frame *frame)
{
    if (frame->module == NO_ID)
        return xasprintf("0x%" PRIx64, frame->function_offset);
    const struct module *module = &profile->modules.items[frame->module];
    /* A Massif file has run-time addresses, and of a module only its path. */
    if (!module->bias && !module->build_id && module->size_bytes == UNMEASURED)
        return xasprintf("0x%" PRIx64 " in %s", frame->function_offset, lbasename(module->path));
    return xasprintf("%s+0x%" PRIx64, lbasename(module->path), frame->function_offset);
}

/* The caller owns the name. */
static struct function describe(const struct profile *profile, const struct frame *frame,
                                const struct location *location)
{
    const char *name = location->qualified ? location->qualified : location->function;
    struct function function = {
        .spelling = name == location->function ? NULL : location->function,
        .file = location->defining_file ? location->defining_file : location->file,
        .line = location->defining_file ? location->defining_line : 0,
        .module = frame->module == NO_ID ? NULL : profile->modules.items[frame->module].path,
        .kind = frame->kind,
        .nameless = !name,
        .is_python = frame_is_python(frame)};
    function.name = name ? xstrdup(name) : name_by_address(profile, frame);
    return function;
}

struct function_ids {
    struct key_set keys;
    struct id_map by_key;
};

/* Takes over the function's name. Unless its file tells it from others of its name, it
 * joins the first of those. */
static uint32_t intern(struct function_index *index, struct function_ids *ids,
                       struct function function, bool telling)
{
    uint32_t fresh = (uint32_t)index->functions.count;
    struct key_set *keys = &ids->keys;
    uint32_t name_key = key_text(keys, key_text(keys, 0, function.name), function.module);
    name_key = key_number(keys, name_key, id_pair(function.kind, function.line));
    uint32_t namesake = id_map_intern(&ids->by_key, name_key, fresh);
    uint32_t id = id_map_intern(&ids->by_key, key_path(keys, name_key, function.file, WHOLE_PATH),
                                telling ? fresh : namesake);
    if (id >= index->functions.count) {
        array_push(&index->functions, function);
        return id;
    }
    struct function *known = &index->functions.items[id];
    known->file = known->file ? known->file : function.file;
    known->spelling = known->spelling ? known->spelling : function.spelling;
    free(function.name);
    return id;
}

/* Equal texts of a profile have one address, so a function's long name is read only once. */
static uint32_t quick_key(struct key_set *keys, const struct frame *frame,
                          const struct location *location)
{
    const uint64_t parts[] = {(uintptr_t)location->function,
                              (uintptr_t)location->qualified,
                              (uintptr_t)location->file,
                              (uintptr_t)location->defining_file,
                              id_pair(location->defining_line, frame->module),
                              location->function ? frame->kind : frame->function_offset};
    return key_bytes(keys, 0, parts, sizeof parts);
}

static void intern_frames(struct function_index *index, struct function_ids *ids,
                          const struct profile *profile, bool telling)
{
    const uint32_t *first = index->by_frame.first;
    struct key_set quick_keys = {0};
    ARRAY(uint32_t) quick_ids = {0}; /* By key, less one. */
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        for (uint32_t position = 0; position < first[i + 1] - first[i]; position++) {
            struct location location = location_at(profile, frame, position);
            if (has_telling_file(&location, position + 1 < frame->location_count) != telling)
                continue;
            size_t slot = quick_key(&quick_keys, frame, &location) - 1;
            if (slot >= quick_ids.count)
                array_push(&quick_ids,
                           intern(index, ids, describe(profile, frame, &location), telling));
            index->by_frame.keys[first[i] + position] = quick_ids.items[slot];
        }
    }
    key_set_free(&quick_keys);
    array_free(&quick_ids);
}

static void flag_interpreter(struct function_index *index, struct python_interpreter interpreter)
{
    for (size_t i = 0; i < index->functions.count; i++) {
        struct function *function = &index->functions.items[i];
        function->is_python_interpreter =
            function->kind == FRAME_CODE && !function->is_python &&
            is_python_interpreter(interpreter, function->module,
                                  function->nameless ? NULL : function->name, function->file);
    }
}

struct function_index function_index_build(const struct profile *profile)
{
    uint32_t *first = xcalloc(profile->frames.count + 1, sizeof *first);
    for (size_t i = 0; i < profile->frames.count; i++) {
        uint32_t count = profile->frames.items[i].location_count;
        first[i + 1] = first[i] + (count ? count : 1);
    }
    struct function_index index = {
        .by_frame = {.first = first,
                     .keys = xcalloc(first[profile->frames.count], sizeof(uint32_t))}};
    struct function_ids ids = {0};
    intern_frames(&index, &ids, profile, true);
    intern_frames(&index, &ids, profile, false);
    if (profile_has_python_frames(profile))
        flag_interpreter(&index, profile_python_interpreter(profile));
    key_set_free(&ids.keys);
    id_map_free(&ids.by_key);
    return index;
}

void function_index_free(struct function_index *index)
{
    for (size_t i = 0; i < index->functions.count; i++)
        free(index->functions.items[i].name);
    array_free(&index->functions);
    free(index->by_frame.first);
    free(index->by_frame.keys);
}

bool profile_has_qualified_names(const struct profile *profile)
{
    for (size_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = &profile->locations.items[i];
        if (location->function && location->file && !location->qualified)
            return false;
    }
    return true;
}

bool profile_forget_qualified_names(struct profile *profile)
{
    bool had_any = false;
    for (size_t i = 0; i < profile->locations.count; i++) {
        struct location *location = &profile->locations.items[i];
        had_any |= location->qualified || location->defining_file;
        *location = (struct location){
            .function = location->function, .file = location->file, .line = location->line};
    }
    return had_any;
}

static int compare_rows(const void *left, const void *right)
{
    const struct function_row *a = left;
    const struct function_row *b = right;
    const int64_t ranks[][2] = {
        {a->self.measures[MEASURE_PEAK_BYTES], b->self.measures[MEASURE_PEAK_BYTES]},
        {a->total.measures[MEASURE_PEAK_BYTES], b->total.measures[MEASURE_PEAK_BYTES]},
    };
    for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++)
        if (ranks[i][0] != ranks[i][1])
            return ranks[i][0] > ranks[i][1] ? -1 : 1;
    int order = strcmp(a->function->name, b->function->name);
    return order ? order : (a->function > b->function) - (a->function < b->function);
}

static void add_self_figures(const struct profile *profile, struct function_table *table,
                             const int64_t *site_rates)
{
    const struct frame_keys *by_frame = &table->index.by_frame;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        if (!site->stack)
            continue;
        uint32_t frame = profile->stacks.items[site->stack].frame;
        struct function_row *row = &table->rows.items[by_frame->keys[by_frame->first[frame]]];
        figures_add_site(&row->self, site, site_rates[i]);
    }
}

struct function_table function_table_build(const struct profile *profile)
{
    struct function_table table = {.index = function_index_build(profile)};
    size_t count = table.index.functions.count;
    struct growth growth = growth_measure(profile);
    struct figures *totals =
        tally_stacks(profile, &table.index.by_frame, count, growth.site_rates, NULL);
    table.growth_bytes_per_second = growth.bytes_per_second;
    table.rows.items = xcalloc(count, sizeof *table.rows.items);
    table.rows.capacity = count;
    add_self_figures(profile, &table, growth.site_rates);
    /* Sites beside the heap have no measures, and would only add rows of zeros. */
    bool drops_zeros = profile_heap_sites(profile) < profile->sites.count;
    for (size_t i = 0; i < count; i++)
        if (!drops_zeros || memcmp(&totals[i], &(struct figures){0}, sizeof totals[i]) != 0)
            table.rows.items[table.rows.count++] = (struct function_row){
                &table.index.functions.items[i], table.rows.items[i].self, totals[i]};
    qsort(table.rows.items, table.rows.count, sizeof *table.rows.items, compare_rows);
    free(totals);
    growth_free(&growth);
    return table;
}

void function_table_free(struct function_table *table)
{
    function_index_free(&table->index);
    array_free(&table->rows);
}
