#include "analyzer/blame/filter.h"

#include <fnmatch.h>
#include <string.h>

#include "analyzer/base/text_set.h"

/* A bare name is tried as each kind of one rank together, and stops at the first rank that matches.
 * Functions come first, since a program's file and its main thread are often called after one. */
enum kind { BY_FUNCTION, BY_REGION, BY_FILE, BY_LIBRARY, BY_THREAD, BY_PART, BY_TYPE, KINDS };

static const struct {
    const char *word, *plural;
    int rank;
} kinds[KINDS] = {
    [BY_FUNCTION] = {"function", "functions", 0},
    [BY_REGION] = {"region", "regions", 0},
    [BY_FILE] = {"file", "files", 1},
    [BY_LIBRARY] = {"library", "libraries", 1},
    [BY_THREAD] = {"thread", "threads", 1},
    [BY_PART] = {"function", "functions", 2},
    [BY_TYPE] = {"type", "types", 3},
};

struct flags {
    bool *functions, *threads, *types; /* The last by a site's number, where 0 is unknown. */
};

/* KINDS for a bare name. "thread::run" is one: its colons are those of a C++ scope. */
static enum kind take_prefix(const char **pattern)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        size_t length = strlen(kinds[kind].word);
        if (strncmp(*pattern, kinds[kind].word, length) == 0 && (*pattern)[length] == ':' &&
            (*pattern)[length + 1] != ':') {
            *pattern += length + 1;
            return kind;
        }
    }
    return KINDS;
}

static const char *matching_path(const char *pattern, const char *path)
{
    return path && (fnmatch(pattern, path, 0) == 0 || fnmatch(pattern, lbasename(path), 0) == 0)
               ? path
               : NULL;
}

/* The function's name, file or library, if the pattern names that; else NULL. */
static const char *match_function(const struct blame *blame, size_t id, enum kind kind,
                                  const char *pattern)
{
    const struct function *function = &blame->index.functions.items[id];
    if (kind == BY_FILE || kind == BY_LIBRARY)
        return matching_path(pattern, kind == BY_FILE ? function->file : function->module);
    bool matches = kind == BY_PART ? strstr(blame->names[id], pattern) != NULL
                                   : (function->kind == FRAME_REGION) == (kind == BY_REGION) &&
                                         blame_function_is_named(blame, id, pattern);
    return matches ? blame->names[id] : NULL;
}

static const char *match_thread(const struct blame *blame, size_t id, const char *pattern)
{
    const char *name = blame->profile->threads.items[id].name;
    return name && fnmatch(pattern, name, 0) == 0 ? name : NULL;
}

/* The name itself comes first, since the "[]" and "*" of a type are not meant as wildcards. */
static const char *match_type(const struct blame *blame, size_t number, const char *pattern,
                              bool is_exact)
{
    const char *name = number ? blame->profile->types.items[number - 1].name : UNKNOWN_TYPE_NAME;
    return (is_exact ? strcmp(pattern, name) : fnmatch(pattern, name, 0)) == 0 ? name : NULL;
}

static bool is_a_types_name(const struct blame *blame, const char *pattern)
{
    for (size_t i = 0; i < blame->profile->types.count; i++)
        if (match_type(blame, i + 1, pattern, true))
            return true;
    return false;
}

/* Flags all of that kind that the pattern names. Returns them in words, to be freed; or NULL. */
static char *flag_kind(const struct blame *blame, enum kind kind, const char *pattern,
                       struct flags flags)
{
    struct text_set names = {0};
    const char *first = NULL;
    size_t count = kind == BY_THREAD ? blame->profile->threads.count
                   : kind == BY_TYPE ? blame->profile->types.count + 1
                                     : blame->index.functions.count;
    bool is_exact = kind == BY_TYPE && is_a_types_name(blame, pattern);
    for (size_t id = 0; id < count; id++) {
        const char *name = kind == BY_THREAD ? match_thread(blame, id, pattern)
                           : kind == BY_TYPE ? match_type(blame, id, pattern, is_exact)
                                             : match_function(blame, id, kind, pattern);
        if (!name)
            continue;
        (kind == BY_THREAD ? flags.threads
         : kind == BY_TYPE ? flags.types
                           : flags.functions)[id] = true;
        text_set_add(&names, name);
        first = first ? first : name;
    }
    count = names.copies.count;
    text_set_free(&names);
    return count == 0   ? NULL
           : count == 1 ? xasprintf("the %s %s", kinds[kind].word, first)
                        : xasprintf("%zu %s, such as %s", count, kinds[kind].plural, first);
}

/* Returns false if the pattern matches nothing. */
static bool flag_pattern(struct blame *blame, const char *option, const char *pattern,
                         struct flags flags)
{
    const char *name = pattern;
    enum kind given = take_prefix(&name);
    char *found = NULL;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (given == KINDS && found && kinds[kind].rank > kinds[kind - 1].rank)
            break;
        char *words = given == KINDS || given == kind ? flag_kind(blame, kind, name, flags) : NULL;
        if (words)
            found = reconcat(found, found ? found : "", found ? " and " : "", words, NULL);
        free(words);
    }
    if (!found)
        return false;
    if (given == KINDS)
        array_push(&blame->matches, xasprintf("--%s=%s matched %s", option, pattern, found));
    free(found);
    return true;
}

static bool flags_only_regions(const struct blame *blame, const bool *functions)
{
    for (size_t id = 0; id < blame->index.functions.count; id++)
        if (functions[id] && blame->index.functions.items[id].kind != FRAME_REGION)
            return false;
    return true;
}

/* Excludes the sites whose matching any of the patterns differs from `wanted`. Returns the first
 * pattern that matches nothing, or NULL. */
static const char *filter_by(struct blame *blame, const struct option_list *patterns, bool wanted)
{
    const struct profile *profile = blame->profile;
    const struct frame_keys *by_frame = &blame->index.by_frame;
    struct flags flags = {xcalloc(blame->index.functions.count, sizeof *flags.functions),
                          xcalloc(profile->threads.count, sizeof *flags.threads),
                          xcalloc(profile->types.count + 1, sizeof *flags.types)};
    bool *stacks = xcalloc(profile->stacks.count, sizeof *stacks);
    const char *unmatched = NULL;
    for (size_t i = 0; i < patterns->count; i++)
        if (!flag_pattern(blame, wanted ? "focus" : "hide", patterns->items[i], flags) &&
            !unmatched)
            unmatched = patterns->items[i];
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct stack stack = profile->stacks.items[i];
        stacks[i] = stacks[stack.caller];
        for (uint32_t at = by_frame->first[stack.frame]; at < by_frame->first[stack.frame + 1];
             at++)
            stacks[i] |= flags.functions[by_frame->keys[at]];
    }
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct site *site = &profile->sites.items[i];
        bool matches = stacks[site->stack] || flags.types[site->type] ||
                       (site->thread != NO_ID && flags.threads[site->thread]);
        blame->included[i] &= matches == wanted;
    }
    bool names_more = memchr(flags.threads, true, profile->threads.count) ||
                      memchr(flags.types, true, profile->types.count + 1);
    if (wanted && !names_more && flags_only_regions(blame, flags.functions))
        blame->focused_regions = flags.functions;
    else
        free(flags.functions);
    if (names_more) {
        free(blame->focused_regions);
        blame->focused_regions = NULL;
    }
    free(flags.threads);
    free(flags.types);
    free(stacks);
    blame->filtered = true;
    return unmatched;
}

void filter_sites(struct blame *blame)
{
    const struct selectors *selectors = blame->selectors;
    memset(blame->included, true, blame->profile->sites.count);
    if (selectors->focus.count)
        blame->unmatched_focus = filter_by(blame, &selectors->focus, true);
    if (selectors->hide.count)
        filter_by(blame, &selectors->hide, false);
}

void blame_tell_matches(const struct blame *blame)
{
    for (size_t i = 0; i < blame->matches.count; i++)
        notice("%s", blame->matches.items[i]);
}

bool blame_check_focus(const struct blame *blame, struct error *error)
{
    const char *name = blame->unmatched_focus;
    if (!name)
        return true;
    enum kind kind = take_prefix(&name);
    error_set(error, "--focus=%s matches no %s", blame->unmatched_focus,
              kind == KINDS ? "function, region, file, library or thread" : kinds[kind].word);
    error->hint = kind == BY_TYPE ? "'massline report --by=type --metric=allocated' lists the types"
                  : kind == BY_REGION
                      ? "it never ran, or has another name; 'massline report --by=region' lists "
                        "those that ran"
                      : "'massline report --view=flat --fold=no --top=0' lists the functions";
    return false;
}
