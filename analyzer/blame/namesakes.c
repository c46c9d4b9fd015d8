#include "analyzer/blame/namesakes.h"

#include "analyzer/base/text_set.h"

/* Which keys have been seen with more than one value. */
struct contests {
    struct id_map first_values, contested;
};

static void enter(struct contests *contests, uint64_t key, uint64_t value)
{
    uint32_t short_value = (uint32_t)value >> 1;
    if (id_map_intern(&contests->first_values, key, short_value) != short_value)
        id_map_intern(&contests->contested, key, 0);
}

static bool is_contested(const struct contests *contests, uint64_t key)
{
    return id_map_get(&contests->contested, key) != NO_ID;
}

struct qualifier_keys {
    uint64_t name, file_name, path;
};

static struct qualifier_keys keys_of(const struct function *function, const char *name)
{
    uint64_t key = text_hash(0, name);
    return (struct qualifier_keys){key, text_hash(key, lbasename(function->file)),
                                   path_hash(key + 1, function->file, WHOLE_PATH)};
}

char **namesake_qualifiers(const struct function_index *index, char *const *names)
{
    char **qualifiers = xcalloc(index->functions.count, sizeof *qualifiers);
    struct contests contests = {0};
    for (size_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (!function->file)
            continue;
        struct qualifier_keys keys = keys_of(function, names[i]);
        enter(&contests, keys.name, keys.path);
        enter(&contests, keys.file_name, keys.path);
        if (function->line)
            enter(&contests, keys.path, (uint64_t)function->line << 1);
    }
    for (size_t i = 0; contests.contested.count && i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        if (!function->file)
            continue;
        struct qualifier_keys keys = keys_of(function, names[i]);
        const char *file =
            is_contested(&contests, keys.file_name) ? function->file : lbasename(function->file);
        if (function->line && is_contested(&contests, keys.path))
            qualifiers[i] = xasprintf("%s:%u", file, function->line);
        else if (is_contested(&contests, keys.name))
            qualifiers[i] = xstrdup(file);
    }
    id_map_free(&contests.first_values);
    id_map_free(&contests.contested);
    return qualifiers;
}
