#include "analyzer/render/view_json.h"

#include <string.h>

#include <stdio.h>

#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/record.h"

static struct json_object *put(struct json_object *parent, const char *key,
                               struct json_object *value)
{
    if (key)
        json_object_object_add(parent, key, value);
    else
        json_object_array_add(parent, value);
    return value;
}

struct json_object *put_object(struct json_object *parent, const char *key)
{
    return put(parent, key, json_object_new_object());
}

struct json_object *put_array(struct json_object *parent, const char *key)
{
    return put(parent, key, json_object_new_array());
}

void put_text(struct json_object *object, const char *key, const char *text)
{
    put(object, key, json_text_new(text));
}

void put_flag(struct json_object *object, const char *key, bool flag)
{
    put(object, key, json_object_new_boolean(flag));
}

void put_number(struct json_object *object, const char *key, int64_t number)
{
    put(object, key, json_object_new_int64(number));
}

void put_figure(struct json_object *object, const char *key, int64_t figure)
{
    put(object, key, json_figure_new(figure));
}

void put_profile(struct json_object *object, const struct profile *profile, const char *path)
{
    put_text(object, "file", path);
    for (const struct json_field *field = json_head_fields; field->key; field++)
        put(object, field->key, json_field_new(field, profile));
    put(object, "sampling", json_sampling_new(profile));
    put(object, "ended", json_ended_new(&profile->ended));
    struct json_object *warnings = put_array(object, "warnings");
    for (size_t i = 0; i < profile->warnings.count; i++)
        put(warnings, NULL, json_record_new(json_warning_fields, &profile->warnings.items[i]));
    const struct other_process *larger = profile_larger_process(profile);
    put(object, "larger_process",
        larger ? json_record_new(json_other_process_fields, larger) : NULL);
    put(object, "summary", json_summary_new(profile));
}

void put_metric(struct json_object *object, const struct weights *weights)
{
    static const char *const units[] = {
        [UNIT_BYTES] = "bytes", [UNIT_COUNT] = "count", [UNIT_BYTES_PER_SECOND] = "bytes/s"};
    put_text(object, "metric", metric_infos[weights->metric].name);
    put_text(object, "unit", units[weights->unit]);
    put_figure(object, "snapshot", weights->snapshot);
    put_number(object, "total", weights->total);
    put_figure(object, "margin", weights->margin);
}

void put_call_site(struct json_object *object, const struct blame *blame, uint32_t call_site)
{
    const struct call_site *where = &blame->call_sites[call_site];
    put_text(object, "name", blame_function_name(blame, call_site));
    put_text(object, "file", where->file);
    put_figure(object, "line", where->line ? where->line : UNMEASURED);
    put_text(object, "module", blame_function(blame, call_site)->module);
}

const char *callee_name(const struct profile *profile, uint32_t site)
{
    const char *symbol = profile_callee(profile, profile->sites.items[site].stack);
    if (symbol && strncmp(symbol, "_Zn", 3) == 0)
        return symbol[3] == 'a' ? "operator new[]" : "operator new";
    return symbol;
}

static void put_entry(struct json_object *object, const struct blame *blame,
                      const struct ranking_entry *entry)
{
    put_call_site(object, blame, entry->call_site);
    put_number(object, "value", entry->figures.value);
    json_put_measures(object, blame->profile, entry->figures.measures, 0);
    put_text(object, "via", entry->via == NO_ID ? NULL : blame->names[entry->via]);
    put_text(object, "allocation_function",
             entry->lines.count ? callee_name(blame->profile, entry->lines.items->largest_site)
                                : NULL);
    put_text(object, "region", entry->region == NO_ID ? NULL : blame->names[entry->region]);
    struct json_object *lines = put_array(object, "lines");
    for (size_t i = 0; i < entry->lines.count; i++) {
        const struct ranking_line *line = &entry->lines.items[i];
        struct json_object *item = put_object(lines, NULL);
        put_call_site(item, blame, line->call_site);
        put_text(item, "allocation_function", callee_name(blame->profile, line->largest_site));
        put_number(item, "value", line->figures.value);
        json_put_measures(item, blame->profile, line->figures.measures, 0);
    }
    struct json_object *chain = put_array(object, "reached_from");
    for (size_t i = 0; i < entry->chain_length; i++) {
        struct json_object *link = put_object(chain, NULL);
        put_call_site(link, blame, entry->chain[i].call_site);
        put_number(link, "value", entry->chain[i].value);
    }
    if (entry->callers.count)
        put_ranking(put_object(object, "by_caller"), blame, &entry->callers);
}

void put_ranking(struct json_object *object, const struct blame *blame,
                 const struct ranking *ranking)
{
    struct json_object *functions = put_array(object, "functions");
    for (size_t i = 0; i < ranking->count; i++)
        put_entry(put_object(functions, NULL), blame, &ranking->items[i]);
    put_number(object, "hidden_functions", (int64_t)ranking->hidden_count);
    put_number(object, "hidden_value", ranking->hidden_value);
}

void print_json(struct json_object *root)
{
    puts(json_object_to_json_string_ext(root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                  JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
}
