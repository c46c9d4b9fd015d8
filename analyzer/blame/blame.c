#include "analyzer/blame/blame.h"

#include <fnmatch.h>
#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/blame/filter.h"
#include "analyzer/blame/library_code.h"
#include "analyzer/blame/short_name.h"
#include "analyzer/model/alloc_fns.h"
#include "analyzer/model/functions.h"
#include "analyzer/model/python_frames.h"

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

/* Returns a text for each function: "a.c", "/src/net/util.c" or "main.rs:12" for one that has a
 * namesake defined elsewhere, and NULL for the rest. `names` is by function. The caller frees them
 * all. */
static char **namesake_qualifiers(const struct function_index *index, char *const *names)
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

static char *short_text_of(const struct function *function)
{
    if (function->kind == FRAME_CODE && !function->nameless && !function->is_python)
        return short_name(function->name);
    return xstrdup(function->name);
}

bool blame_function_is_named(const struct blame *blame, size_t function, const char *pattern)
{
    const struct function *named = &blame->index.functions.items[function];
    return function_name_matches(pattern, named->name) ||
           (named->spelling && function_name_matches(pattern, named->spelling)) ||
           strcmp(pattern, blame->names[function]) == 0 ||
           fnmatch(pattern, blame->names[function], 0) == 0;
}

static bool is_named_by_any(const struct blame *blame, size_t function, const char *const *patterns,
                            size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (blame_function_is_named(blame, function, patterns[i]))
            return true;
    return false;
}

/* Returns a flag for each function: is it folded wherever it occurs? */
static bool *name_functions(struct blame *blame)
{
    const struct selectors *selectors = blame->selectors;
    const struct settings *settings = &blame->profile->settings;
    size_t count = blame->index.functions.count;
    bool *folded = xcalloc(count, sizeof *folded);
    blame->names = xcalloc(count, sizeof *blame->names);
    for (size_t i = 0; i < count; i++) {
        const struct function *function = &blame->index.functions.items[i];
        blame->names[i] = short_text_of(function);
        folded[i] =
            is_named_by_any(blame, i, selectors->alloc_fns.items, selectors->alloc_fns.count) ||
            (selectors->fold &&
             (is_library_function(function, blame->names[i]) ||
              is_named_by_any(blame, i, settings->alloc_fns.items, settings->alloc_fns.count)));
        if (!selectors->short_names) {
            free(blame->names[i]);
            blame->names[i] = xstrdup(function->name);
        }
    }
    if (selectors->fold) {
        flag_python_library(blame->profile, &blame->index, folded);
        flag_run_time_library(blame->profile, &blame->index, folded);
    }
    return folded;
}

/* Points the frames of a compiler's copies and parts of one function at the first of them. */
static void merge_clones(struct blame *blame)
{
    struct function_index *index = &blame->index;
    uint32_t *originals = xcalloc(index->functions.count, sizeof *originals);
    struct id_map ids = {0};
    struct key_set keys = {0};
    for (uint32_t i = 0; i < index->functions.count; i++) {
        const struct function *function = &index->functions.items[i];
        /* Where a local function is inlined, its name may lack the parameters. */
        char *stem = name_without_clone_suffix(function->line ? blame->names[i] : function->name);
        uint32_t key = key_text(&keys, key_text(&keys, 0, stem), function->module);
        key = key_path(&keys, key_number(&keys, key, function->line), function->file, WHOLE_PATH);
        originals[i] = function->kind == FRAME_CODE ? id_map_intern(&ids, key, i) : i;
        free(stem);
    }
    for (uint32_t i = 0; i < index->by_frame.first[blame->profile->frames.count]; i++)
        index->by_frame.keys[i] = originals[index->by_frame.keys[i]];
    id_map_free(&ids);
    key_set_free(&keys);
    free(originals);
}

static void list_call_sites(struct blame *blame, const bool *folded)
{
    const struct profile *profile = blame->profile;
    const struct frame_keys *by_frame = &blame->index.by_frame;
    blame->call_site_count = by_frame->first[profile->frames.count] + 1;
    blame->call_sites =
        xcalloc(blame->call_site_count + blame->index.functions.count, sizeof *blame->call_sites);
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        for (uint32_t call_site = by_frame->first[i]; call_site < by_frame->first[i + 1];
             call_site++) {
            struct location location = {0};
            if (frame->location_count)
                location = profile->locations
                               .items[frame->first_location + call_site - by_frame->first[i]];
            uint32_t function = by_frame->keys[call_site];
            bool inlined = call_site + 1 < by_frame->first[i + 1];
            blame->call_sites[call_site] = (struct call_site){
                location.file, location.line, function,
                .folded = folded[function] ||
                          (blame->selectors->fold && is_library_location(&location, inlined))};
        }
    }
    /* Counted as folded, since no walk over the stack tree meets it. */
    blame->call_sites[blame->call_site_count - 1] =
        (struct call_site){.function = (uint32_t)blame->index.functions.count - 1, .folded = true};
}

static void number_lines(struct blame *blame)
{
    struct id_map files = {0}, lines = {0}; /* Equal texts of a profile have one address. */
    struct id_map firsts = {0};
    for (uint32_t i = 0; i < blame->index.functions.count; i++)
        blame->call_sites[blame->call_site_count + i] =
            (struct call_site){.file = blame->index.functions.items[i].file,
                               .function = i,
                               .line_id = blame->call_site_count + i,
                               .folded = true};
    for (uint32_t i = 0; i < blame->call_site_count; i++) {
        struct call_site *call_site = &blame->call_sites[i];
        uint32_t file = id_map_intern(&files, (uintptr_t)call_site->file, i);
        uint32_t line = id_map_intern(&lines, id_pair(file, call_site->line), i);
        call_site->line_id = id_map_intern(&firsts, id_pair(call_site->function, line), i);
        blame->call_sites[blame->call_site_count + call_site->function].folded &= call_site->folded;
    }
    id_map_free(&files);
    id_map_free(&lines);
    id_map_free(&firsts);
}

static bool find_named_functions(const struct blame *blame, const char *pattern, bool *found)
{
    bool any = false;
    for (size_t i = 0; i < blame->index.functions.count; i++)
        if (blame_function_is_named(blame, i, pattern))
            any = found[i] = true;
    return any;
}

static bool find_functions_by_part(const struct blame *blame, const char *part, bool *found)
{
    bool any = false;
    for (size_t i = 0; i < blame->index.functions.count; i++)
        if (strstr(blame->names[i], part))
            any = found[i] = true;
    return any;
}

bool blame_find_functions(const struct blame *blame, const char *pattern, bool *found)
{
    return find_named_functions(blame, pattern, found) ||
           find_functions_by_part(blame, pattern, found);
}

struct blame *blame_new(const struct profile *profile, const struct selectors *selectors)
{
    struct blame *blame = xmalloc(sizeof *blame);
    *blame = (struct blame){.profile = profile,
                            .selectors = selectors,
                            .has_python = profile_has_python_frames(profile),
                            .index = function_index_build(profile),
                            .included = xmalloc(profile->sites.count)};
    array_push(&blame->index.functions,
               (struct function){.name = xstrdup("(unknown)"), .kind = FRAME_NOTE});
    bool *folded = name_functions(blame);
    if (selectors->short_names)
        merge_clones(blame);
    blame->qualifiers = namesake_qualifiers(&blame->index, blame->names);
    list_call_sites(blame, folded);
    number_lines(blame);
    free(folded);
    filter_sites(blame);
    return blame;
}

void blame_free(struct blame *blame)
{
    if (!blame)
        return;
    for (size_t i = 0; i < blame->index.functions.count; i++) {
        free(blame->names[i]);
        free(blame->qualifiers[i]);
    }
    free(blame->names);
    free(blame->qualifiers);
    free(blame->call_sites);
    free(blame->included);
    free(blame->focused_regions);
    for (size_t i = 0; i < blame->matches.count; i++)
        free(blame->matches.items[i]);
    array_free(&blame->matches);
    function_index_free(&blame->index);
    free(blame);
}

void blame_unfold(struct blame *blame, const bool *functions)
{
    for (uint32_t call_site = 0; call_site + 1 < blame->call_site_count; call_site++)
        blame->call_sites[call_site].folded &= !functions[blame->call_sites[call_site].function];
}

static struct cursor innermost(const struct blame *blame, uint32_t stack)
{
    if (!stack)
        return (struct cursor){0, NO_ID};
    uint32_t frame = blame->profile->stacks.items[stack].frame;
    return (struct cursor){stack, blame->index.by_frame.first[frame]};
}

static struct cursor step_outwards(const struct blame *blame, struct cursor cursor)
{
    struct stack stack = blame->profile->stacks.items[cursor.stack];
    if (cursor.stack && ++cursor.call_site < blame->index.by_frame.first[stack.frame + 1])
        return cursor;
    return innermost(blame, stack.caller);
}

struct cursor blame_next(const struct blame *blame, struct cursor cursor)
{
    do
        cursor = step_outwards(blame, cursor);
    while (cursor.call_site != NO_ID && blame->call_sites[cursor.call_site].folded);
    return cursor;
}

struct cursor blame_first(const struct blame *blame, uint32_t stack)
{
    if (!stack)
        return (struct cursor){0, blame->call_site_count - 1};
    struct cursor first = innermost(blame, stack);
    if (!blame->call_sites[first.call_site].folded)
        return first;
    struct cursor caller = blame_next(blame, first);
    if (caller.call_site != NO_ID)
        return caller;
    /* An installed program is all library code, but its lines say more than the interpreter's. */
    for (struct cursor at = first; blame->has_python && at.call_site != NO_ID;
         at = step_outwards(blame, at))
        if (blame_function(blame, at.call_site)->is_python)
            return at;
    return first;
}

uint32_t blame_via(const struct blame *blame, uint32_t stack)
{
    uint32_t via = NO_ID;
    for (struct cursor at = innermost(blame, stack); at.call_site != NO_ID;
         at = step_outwards(blame, at)) {
        if (!blame->call_sites[at.call_site].folded)
            return via;
        const struct function *function = blame_function(blame, at.call_site);
        if (function->kind == FRAME_NOTE) /* What kind of mapping it is says more than a wrapper. */
            return blame->call_sites[at.call_site].function;
        if (!function->nameless && !function->is_python_interpreter)
            via = blame->call_sites[at.call_site].function;
    }
    return NO_ID;
}

char *blame_unique_name(const struct blame *blame, uint32_t function)
{
    const char *home = blame->qualifiers[function];
    return concat(blame->names[function], home ? " [" : NULL, home, "]", NULL);
}

char *blame_location_text(const struct blame *blame, uint32_t call_site)
{
    const struct call_site *where = &blame->call_sites[call_site];
    const struct function *function = blame_function(blame, call_site);
    if (where->file && where->line)
        return xasprintf("%s:%u", lbasename(where->file), where->line);
    if (where->file)
        return xstrdup(lbasename(where->file));
    return xstrdup(function->module && !function->nameless ? lbasename(function->module) : "");
}
