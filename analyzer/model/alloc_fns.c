#include "analyzer/model/alloc_fns.h"

#include <fnmatch.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "analyzer/model/python_frames.h"

/* Returns the pattern as fnmatch needs it, to which brackets and pointers would be special. */
static char *escape_pattern(const char *pattern)
{
    char *escaped = xmalloc(2 * strlen(pattern) + 1);
    char *out = escaped;
    int nesting = 0;
    bool after_type = false;
    for (const char *at = pattern; *at; at++) {
        nesting += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
        bool pointer = *at == '*' && nesting > 0 && after_type;
        if (pointer || *at == '[' || *at == '\\')
            *out++ = '\\';
        *out++ = *at;
        after_type = pointer || text_is_in_word(*at) || *at == '>';
    }
    *out = '\0';
    return escaped;
}

/* Cuts the name at the bracket that opens the one at `last`. */
static bool cut_group(const char *name, char *last, char opener)
{
    size_t open = 0;
    for (char *at = last; at > name; at--) {
        open += *at == *last;
        if (*at == opener && --open == 0) {
            *at = '\0';
            return true;
        }
    }
    return false;
}

/* Takes the last decoration off a name: a symbol version, the parameters with what follows them, a
 * compiler's suffix, an ABI tag, or template arguments. False when there is none. */
static bool cut_decoration(char *name)
{
    char *parenthesis = strrchr(name, ')');
    char *suffix = strpbrk(name, parenthesis ? "@" : "@.");
    if (suffix && suffix > name) {
        *suffix = '\0';
        return true;
    }
    if (parenthesis && !strpbrk(parenthesis, ":>"))
        return cut_group(name, parenthesis, '(');
    char *last = name + strlen(name) - (*name != '\0');
    if (*last == ']' && strstr(name, "[abi:"))
        return cut_group(name, last, '[');
    return *last == '>' && cut_group(name, last, '<');
}

/* The name of a function template starts with its return type. */
static const char *skip_return_type(const char *name)
{
    const char *start = name;
    int nesting = 0;
    for (const char *at = name; *at && strncmp(at, "operator", 8) != 0; at++) {
        nesting += (*at == '(' || *at == '<') - (*at == ')' || *at == '>');
        if (*at == ' ' && nesting == 0)
            start = at + 1;
    }
    return start;
}

bool function_name_matches(const char *pattern, const char *name)
{
    if (!strpbrk(pattern, "*?") && !strstr(name, pattern))
        return false;
    char *escaped = escape_pattern(pattern);
    char *shorter = xstrdup(name);
    bool matches = fnmatch(escaped, name, 0) == 0;
    enum { MOST_DECORATIONS = 5 };
    for (int cuts = 0; !matches && cuts < MOST_DECORATIONS && cut_decoration(shorter); cuts++)
        matches = fnmatch(escaped, shorter, 0) == 0 ||
                  fnmatch(escaped, skip_return_type(shorter), 0) == 0;
    free(shorter);
    free(escaped);
    return matches;
}

static bool matches_any(const char *const *patterns, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (function_name_matches(patterns[i], name))
            return true;
    return false;
}

/* Operators are given in full, because a program's own placement `new` is no allocator. */
static bool is_built_in(const char *name)
{
    static const char *const names[] = {
        "malloc",
        "calloc",
        "realloc",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
        "valloc",
        "__builtin_new",
        "__builtin_vec_new",
        "operator new(unsigned long)",
        "operator new(unsigned long, std::nothrow_t const&)",
        "operator new(unsigned long, std::align_val_t)",
        "operator new(unsigned long, std::align_val_t, std::nothrow_t const&)",
        "operator new[](unsigned long)",
        "operator new[](unsigned long, std::nothrow_t const&)",
        "operator new[](unsigned long, std::align_val_t)",
        "operator new[](unsigned long, std::align_val_t, std::nothrow_t const&)",
        "_Znwm",
        "_ZnwmRKSt9nothrow_t",
        "_ZnwmSt11align_val_t",
        "_ZnwmSt11align_val_tRKSt9nothrow_t",
        "_Znam",
        "_ZnamRKSt9nothrow_t",
        "_ZnamSt11align_val_t",
        "_ZnamSt11align_val_tRKSt9nothrow_t",
    };
    size_t length = name ? strcspn(name, "@") : 0;
    for (size_t i = 0; length > 0 && i < sizeof names / sizeof *names; i++)
        if (*name == *names[i] && strncmp(name, names[i], length) == 0 && !names[i][length])
            return true;
    return false;
}

static bool is_alloc_fn(const struct settings *settings, const char *name)
{
    return is_built_in(name) ||
           matches_any(settings->alloc_fns.items, settings->alloc_fns.count, name);
}

bool *profile_alloc_frames(const struct profile *profile)
{
    const struct settings *settings = &profile->settings;
    bool *flags = xcalloc(profile->frames.count, sizeof *flags);
    for (size_t id = 0; id < profile->frames.count; id++) {
        const struct frame *frame = &profile->frames.items[id];
        if (frame->kind != FRAME_CODE || frame->location_count == 0)
            continue;
        const char *name =
            profile->locations.items[frame->first_location + frame->location_count - 1].function;
        flags[id] = !(frame_is_python(frame) && is_built_in(name)) && is_alloc_fn(settings, name);
    }
    if (profile_has_python_frames(profile))
        flag_python_interpreter_frames(profile, flags);
    return flags;
}

uint32_t profile_skip_alloc_frames(const struct profile *profile, const bool *alloc_frames,
                                   uint32_t stack)
{
    const struct stack *stacks = profile->stacks.items;
    while (stack != 0 && alloc_frames[stacks[stack].frame]) {
        uint32_t caller = stacks[stack].caller;
        if (caller == 0 || profile->frames.items[stacks[caller].frame].kind != FRAME_CODE)
            break;
        stack = caller;
    }
    return stack;
}

struct verdict judge_locations(const struct settings *settings, const struct location *locations,
                               uint32_t count)
{
    struct verdict verdict = {0};
    if (count == 0)
        return verdict;
    verdict.is_alloc_fn = is_alloc_fn(settings, locations[count - 1].function);
    for (uint32_t i = settings->read_inline_info ? 0 : count - 1; i < count; i++) {
        const char *name = locations[i].function, *qualified = locations[i].qualified;
        verdict.is_named |= name != NULL;
        for (size_t at = 0; at < settings->ignore_fns.count; at++) {
            const char *const *pattern = &settings->ignore_fns.items[at];
            if (matches_any(pattern, 1, name) ||
                (qualified != name && matches_any(pattern, 1, qualified)))
                verdict.ignored_by |= verdict_bit(at);
        }
    }
    return verdict;
}
