#include "analyzer/blame/namesakes.h"

#include "analyzer/base/text_set.h"

/* Finds the keys that have been seen with more than one value. */
struct ambiguities {
    struct key_set keys;
    struct id_map first_values, ambiguous;
};

static void note_value(struct ambiguities *ambiguities, uint32_t key, uint32_t value)
{
    if (id_map_intern(&ambiguities->first_values, key, value) != value)
        id_map_intern(&ambiguities->ambiguous, key, 0);
}

static bool is_ambiguous(const struct ambiguities *ambiguities, uint64_t key)
{
    return id_map_get(&ambiguities->ambiguous, key) != NO_ID;
}

struct qualifier_keys {
    uint32_t name, file_name, path;
};

static struct qualifier_keys keys_of(struct key_set *keys, const struct function *function,
                                     const char *name)
{
    uint32_t key = key_text(keys, 0, name);
    return (struct qualifier_keys){
        key, key_text(keys, key, lbasename(function->file)),
        key_path(keys, key_text(keys, key, "/"), function->file, WHOLE_PATH)};
}

char **namesake_qualifiers(const struct function_index *index, char *const *names)
{
    char **qualifiers = xcalloc(index->functions.count, sizeof *qualifiers);
    struct ambiguities ambiguities = {0};
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (!function->file)
            continue;
        struct qualifier_keys keys = keys_of(&ambiguities.keys, function, names[i]);
        note_value(&ambiguities, keys.name, keys.path);
        note_value(&ambiguities, keys.file_name, keys.path);
        if (function->line)
            note_value(&ambiguities, keys.path, function->line);
    }
    for (size_t i = 0; ambiguities.ambiguous.count && i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (!function->file)
            continue;
        struct qualifier_keys keys = keys_of(&ambiguities.keys, function, names[i]);
        const char *file =
            is_ambiguous(&ambiguities, keys.file_name) ? function->file : lbasename(function->file);
        if (function->line && is_ambiguous(&ambiguities, keys.path))
            qualifiers[i] = xasprintf("%s:%u", file, function->line);
        else if (is_ambiguous(&ambiguities, keys.name))
            qualifiers[i] = xstrdup(file);
    }
    id_map_free(&ambiguities.first_values);
    id_map_free(&ambiguities.ambiguous);
    key_set_free(&ambiguities.keys);
    return qualifiers;
}
