#include "preload/lifecycle/skipping.h"

#include <string.h>

#include "preload/store/plan.h"

/* `*` and `?` are wildcards, and a comma ends the pattern. */
static bool matches(const char *pattern, const char *text)
{
    const char *star = NULL, *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            retry = text;
        } else if (*pattern != ',' && (*pattern == '?' || *pattern == *text)) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++retry;
        } else {
            return false;
        }
    }
    pattern += strspn(pattern, "*");
    return !*pattern || *pattern == ',';
}

static bool is_listed(const struct option_list *lists, const char *text)
{
    for (size_t i = 0; i < lists->count; i++)
        for (const char *pattern = lists->items[i]; pattern; pattern = strchr(pattern, ','))
            if (matches(pattern += *pattern == ',', text))
                return true;
    return false;
}

bool skipping_covers(const char *path, char *const *arguments)
{
    const struct run_options *options = &plan->options;
    const char *name = strrchr(path, '/');
    if (is_listed(&options->trace_children_skip, path) ||
        (name && is_listed(&options->trace_children_skip, name + 1)))
        return true;
    for (char *const *word = arguments; word && *word && word[1]; word++)
        if (is_listed(&options->trace_children_skip_by_arg, word[1]))
            return true;
    return false;
}
