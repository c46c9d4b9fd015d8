/* A profile as people should see it: wrappers and library internals folded into their callers,
 * names shortened, --focus and --hide applied. Every view is built on this, so all agree.
 *
 *     struct blame *blame = blame_new(profile, &selectors);
 *     struct weights weights;
 *     if (weights_select(&weights, blame, &error)) ...
 *
 * Then see ranking.h (who is to blame), flat.h (self and total) and call_tree.h. */
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/blame/selectors.h"
#include "analyzer/model/functions.h"

/* One function of one frame, at the line of its call. */
struct call_site {
    const char *file; /* Or NULL. */
    uint32_t line;    /* Or 0. */
    uint32_t function;
    uint32_t line_id; /* The first call site with this function, file and line. */
    bool folded;
};

/* The arrays by function and by call site end with an extra "(unknown)", which stands for the empty
 * stack. Names are users' text, not yet made safe for anything. */
struct blame {
    const struct profile *profile;
    const struct selectors *selectors;
    struct function_index index;
    char **names;      /* By function: short, unless --short-names=no. */
    char **qualifiers; /* By function: what tells it from its namesakes, or NULL. */
    /* Parallel to index.by_frame.keys. Past `call_site_count`, each function has one with no line,
     * which stands for several of its lines at once (blame_join). */
    struct call_site *call_sites;
    uint32_t call_site_count;
    bool has_python;
    bool *included; /* By site: --focus and --hide let it through. */
    bool filtered;  /* One of those two was given. */
    /* By function, if --focus has matched regions and nothing else, and no thread or type is
     * hidden. */
    bool *focused_regions;
    const char *unmatched_focus; /* The first --focus that matched nothing, or NULL. */
    ARRAY(char *) matches;       /* What each of their names without a prefix was taken for. */
};

/* Borrows both arguments. */
struct blame *blame_new(const struct profile *profile, const struct selectors *selectors);
void blame_free(struct blame *blame);

/* Says on stderr what the names without a prefix have matched. */
void blame_tell_matches(const struct blame *blame);

/* Fails if a --focus matched nothing, which is most likely a typing error. */
bool blame_check_focus(const struct blame *blame, struct error *error);

/* By whole name, short name or wildcard. */
bool blame_function_is_named(const struct blame *blame, size_t function, const char *pattern);

/* Sets the flag, by function, of those that the pattern names: by whole name, short name or
 * wildcard; failing all those, by a part of the name. False if there is none. */
bool blame_find_functions(const struct blame *blame, const char *pattern, bool *found);

/* Shows these functions, flagged by id, even if they would be folded. */
void blame_unfold(struct blame *blame, const bool *functions);

/* Walks a stack outwards over the call sites that are not folded:
 *     for (struct cursor at = blame_first(b, stack); at.call_site != NO_ID; at = blame_next(b, at))
 * There is always a first, which takes the blame: in a stack that is folded away altogether, it is
 * the innermost call site, or the innermost of Python's. */
struct cursor {
    uint32_t stack, call_site;
};

struct cursor blame_first(const struct blame *blame, uint32_t stack);
struct cursor blame_next(const struct blame *blame, struct cursor cursor);

/* The call site to show beside the sum of two figures of one function. It keeps its line only if
 * both have that line, since a figure beside a line must be that line's. */
static inline uint32_t blame_join(const struct blame *blame, uint32_t first, uint32_t second)
{
    const struct call_site *call_site = &blame->call_sites[first];
    return call_site->line_id == blame->call_sites[second].line_id
               ? first
               : blame->call_site_count + call_site->function;
}

/* The folded function that the blamed call site called, such as strdup; or NO_ID. */
uint32_t blame_via(const struct blame *blame, uint32_t stack);

static inline const char *blame_function_name(const struct blame *blame, uint32_t call_site)
{
    return blame->names[blame->call_sites[call_site].function];
}

static inline const struct function *blame_function(const struct blame *blame, uint32_t call_site)
{
    return &blame->index.functions.items[blame->call_sites[call_site].function];
}

/* For formats that know a function by its name alone: "init [a.c]". The caller frees it. */
char *blame_unique_name(const struct blame *blame, uint32_t function);

/* "cache.c:42", else the library's name, else "". The caller frees it. */
char *blame_location_text(const struct blame *blame, uint32_t call_site);
