#include "analyzer/leaks/suppressions.h"

#include <ctype.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <string.h>

#include "analyzer/formats/input.h"
#include "analyzer/leaks/stack_names.h"
#include "analyzer/model/inspection.h"
#include "analyzer/symbols/symbol_table.h"
#include "callees.h"

enum { ALL_LEAK_KINDS = (1 << LEAK_SUPPRESSED) - 1, MOST_FRAMES = 500, LONGEST_SYMBOL = 4096 };

static char *after(char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

static char *next_line(struct input *input)
{
    for (char *line; (line = input_line(input));) {
        line += strspn(line, " \t");
        for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]);)
            *--end = '\0';
        if (strchr(line, '\r'))
            input_fail(input, "its lines end in CR alone; save it with LF or CRLF");
        else if (*line && *line != '#')
            return line;
    }
    return NULL;
}

static unsigned read_leak_kinds(struct input *input, char *list)
{
    unsigned leak_kinds = 0;
    for (char *rest, *word = strtok_r(list, ", ", &rest); word;
         word = strtok_r(NULL, ", ", &rest)) {
        enum leak_kind leak_kind = 0;
        while (leak_kind < LEAK_SUPPRESSED && strcmp(word, leak_kind_names[leak_kind]) != 0)
            leak_kind++;
        if (leak_kind < LEAK_SUPPRESSED)
            leak_kinds |= 1U << leak_kind;
        else if (strcmp(word, "all") == 0)
            leak_kinds = ALL_LEAK_KINDS;
        else if (strcmp(word, "none") != 0)
            input_fail(input, "'%s' is no kind of leak", word);
    }
    return leak_kinds;
}

/* Takes over the glob. */
static struct frame_pattern pattern_of(enum pattern_kind kind, char *glob)
{
    char *out = glob;
    for (const char *at = glob; *at; at++)
        if (at[0] != '*' || at[1] != '*')
            *out++ = *at;
    *out = '\0';
    bool is_symbol = kind == PATTERN_FUNCTION && out - glob <= LONGEST_SYMBOL;
    return (struct frame_pattern){kind, glob, is_symbol ? demangle(glob, false) : NULL};
}

/* To LeakSanitizer, a pattern ends at its first dollar sign. */
bool suppressions_add_line(suppression_list *rules, const char *name, const char *line)
{
    if (strncmp(line, "leak:", strlen("leak:")) != 0 || !line[strlen("leak:")])
        return false;
    const char *text = line + strlen("leak:");
    bool at_start = *text == '^';
    text += at_start;
    size_t length = strcspn(text, "$");
    char *part = xstrndup(text, length);
    struct suppression rule = {xstrdup(name),
                               .leak_kinds = ALL_LEAK_KINDS & ~(1U << LEAK_REACHABLE)};
    array_push(&rule.patterns, pattern_of(PATTERN_ANYWHERE, concat(at_start ? "" : "*", part,
                                                                   text[length] ? "" : "*", NULL)));
    array_push(rules, rule);
    free(part);
    return true;
}

static void read_rule_line(struct input *input, struct suppression *rule, char *line)
{
    static const char *const prefixes[] = {[PATTERN_FUNCTION] = "fun:",
                                           [PATTERN_OBJECT] = "obj:",
                                           [PATTERN_SOURCE] = "src:",
                                           [PATTERN_ANY_FRAMES] = "..."};
    if (after(line, "match-leak-kinds:")) {
        rule->leak_kinds = read_leak_kinds(input, after(line, "match-leak-kinds:"));
        return;
    }
    enum pattern_kind kind = PATTERN_FUNCTION;
    while (kind <= PATTERN_ANY_FRAMES && !after(line, prefixes[kind]))
        kind++;
    if (kind > PATTERN_ANY_FRAMES)
        input_fail(input, "a frame must begin with fun:, obj: or src:, or be ...");
    else if (rule->patterns.count == MOST_FRAMES)
        input_fail(input, "a rule has more frames than the limit of %d", MOST_FRAMES);
    else
        array_push(&rule->patterns, pattern_of(kind, xstrdup(after(line, prefixes[kind]))));
}

static void free_rule(struct suppression *rule)
{
    for (size_t i = 0; i < rule->patterns.count; i++) {
        free(rule->patterns.items[i].text);
        free(rule->patterns.items[i].demangled);
    }
    array_free(&rule->patterns);
    free(rule->name);
}

static void read_braced_rule(struct input *input, suppression_list *rules)
{
    char *line = next_line(input);
    struct suppression rule = {xstrdup(line ? line : ""), .leak_kinds = ALL_LEAK_KINDS};
    line = next_line(input);
    const char *colon = line ? strchr(line, ':') : NULL;
    if (line && !colon)
        input_fail(input, "a rule's name must be followed by its kind, such as Memcheck:Leak");
    bool is_of_leaks = colon && strstr(line, "Memcheck") && strcmp(colon + 1, "Leak") == 0;
    while ((line = next_line(input)) && strcmp(line, "}") != 0)
        if (is_of_leaks)
            read_rule_line(input, &rule, line);
    if (!line)
        input_fail(input, "the rule '%s' lacks its closing brace", rule.name);
    if (is_of_leaks && rule.patterns.count == 0)
        input_fail(input, "the rule '%s' has no frames", rule.name);
    if (is_of_leaks)
        array_push(rules, rule);
    else
        free_rule(&rule);
}

static void read_rules(struct input *input, suppression_list *rules)
{
    for (char *line; (line = next_line(input));) {
        if (strcmp(line, "{") == 0)
            read_braced_rule(input, rules);
        else if (!suppressions_add_line(rules, line, line))
            input_fail(input,
                       "this is neither leak:PATTERN nor the { that opens a rule of memcheck's");
    }
}

bool suppressions_read(suppression_list *rules, const struct option_list *paths, const char *folder,
                       struct error *error)
{
    bool is_read = true;
    for (size_t i = 0; is_read && i < paths->count; i++) {
        const char *given = paths->items[i];
        char *path = folder && given[0] != '/' ? concat(folder, "/", given, NULL) : xstrdup(given);
        struct input input;
        is_read = input_open(&input, path, error);
        if (is_read)
            read_rules(&input, rules);
        is_read = is_read && !input.failed;
        input_close(&input);
        free(path);
    }
    return is_read;
}

void suppressions_free(suppression_list *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free_rule(&rules->items[i]);
    array_free(rules);
}

/* Each character of the glob but a star uses up one of the text, so the time does not depend on how
 * long the glob is. `any` is the character that stands for any one, or 0. */
static bool fits_glob(const char *glob, char any, const char *text)
{
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = text;
        } else if (*glob && (*glob == *text || *glob == any)) {
            glob++;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return glob[*glob == '*'] == '\0';
}

static bool fits_for_memcheck(const char *glob, const char *text)
{
    return fits_glob(glob, '?', text ? text : "???");
}

static bool fits_for_sanitizer(const char *glob, const struct call *call)
{
    bool is_in_no_module = !call->module && !call->file && !call->is_replaced && !call->is_region;
    const char *const texts[] = {call->function, call->qualified, call->file,
                                 is_in_no_module ? "<unknown module>" : call->module};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (texts[i] && fits_glob(glob, 0, texts[i]))
            return true;
    return false;
}

static bool fits_source(const char *glob, const struct call *call)
{
    if (call->is_replaced)
        return strncmp(glob, "vg_replace_", strlen("vg_replace_")) == 0 || strcmp(glob, "*") == 0;
    if (!call->file)
        return false;
    char *location = xasprintf("%s:%u", lbasename(call->file), call->line);
    bool is_fit =
        fits_for_memcheck(glob, lbasename(call->file)) || fits_for_memcheck(glob, location);
    free(location);
    return is_fit;
}

/* For Python's objects, the pieces of pools, and profiles that do not say which it was. */
static bool fits_any_allocator(const char *glob)
{
    for (enum callee callee = NO_CALLEE + 1; callee < CALLEE_COUNT; callee++)
        if (fits_for_memcheck(glob, callee_symbol(callee)))
            return true;
    return false;
}

static bool fits_function(struct frame_pattern pattern, const struct call *call)
{
    if (call->is_replaced && !call->symbols[0])
        return fits_any_allocator(pattern.text);
    for (int i = 0; i == 0 || (i < MOST_ALIASES && call->symbols[i]); i++)
        if (fits_for_memcheck(pattern.text, call->symbols[i]))
            return true;
    return call->lacks_symbol && pattern.demangled && call->function &&
           strcmp(pattern.demangled, call->function) == 0;
}

/* Where Valgrind keeps its own library differs between systems. */
static bool fits_object(const char *glob, const struct call *call)
{
    if (call->is_replaced)
        return memmem(glob, strnlen(glob, PATH_MAX), "vgpreload", strlen("vgpreload")) ||
               fits_for_memcheck(glob, "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so");
    return fits_for_memcheck(glob, call->resolved_module);
}

static bool fits_call(struct frame_pattern pattern, const struct call *call)
{
    if (pattern.kind == PATTERN_ANYWHERE)
        return fits_for_sanitizer(pattern.text, call);
    return !call->is_region && (pattern.kind == PATTERN_OBJECT   ? fits_object(pattern.text, call)
                                : pattern.kind == PATTERN_SOURCE ? fits_source(pattern.text, call)
                                                                 : fits_function(pattern, call));
}

struct matcher {
    const suppression_list *rules;
    struct stack_names names;
    ARRAY(bool) is_reached; /* By call: the rule's patterns so far can end just before it. */
    struct id_map answers;  /* By stack and kind of leak. */
};

static bool rule_fits(struct matcher *matcher, const struct suppression *rule)
{
    const struct call *calls = matcher->names.calls.items;
    size_t count = matcher->names.calls.count;
    bool *is_reached = matcher->is_reached.items, is_any = true;
    memset(is_reached, 0, count + 1);
    is_reached[0] = true;
    for (size_t p = 0; is_any && p < rule->patterns.count; p++) {
        struct frame_pattern pattern = rule->patterns.items[p];
        bool skips = pattern.kind == PATTERN_ANY_FRAMES || pattern.kind == PATTERN_ANYWHERE;
        for (size_t i = 0; i < count; i++)
            is_reached[i + 1] |= is_reached[i] && (skips || calls[i].is_optional);
        if (pattern.kind == PATTERN_ANY_FRAMES)
            continue;
        bool stays_at_end = is_reached[count] && matcher->names.ends_in_loader &&
                            pattern.kind != PATTERN_ANYWHERE &&
                            fits_call(pattern, &(struct call){0});
        is_any = stays_at_end;
        for (size_t i = count; i-- > 0;) {
            is_reached[i + 1] = is_reached[i] && fits_call(pattern, &calls[i]);
            is_any |= is_reached[i + 1];
        }
        is_reached[count] |= stays_at_end;
        is_reached[0] = false;
    }
    return is_any;
}

/* The number of rules if none hides such blocks. */
static uint32_t first_rule_for(struct matcher *matcher, uint32_t site, enum leak_kind leak_kind)
{
    const suppression_list *rules = matcher->rules;
    uint32_t stack = matcher->names.profile->sites.items[site].stack;
    uint32_t index = id_map_get(&matcher->answers, id_pair(stack, leak_kind));
    if (index != NO_ID)
        return index;
    stack_names_list(&matcher->names, stack);
    array_reserve(&matcher->is_reached, matcher->names.calls.count + 1);
    for (index = 0; index < rules->count; index++)
        if (rules->items[index].leak_kinds >> leak_kind & 1 &&
            rule_fits(matcher, &rules->items[index]))
            break;
    return id_map_intern(&matcher->answers, id_pair(stack, leak_kind), index);
}

/* The id of each rule in the profile, which may have had it applied before. The caller frees it. */
static uint32_t *add_rule_names(struct profile *profile, const suppression_list *rules)
{
    struct inspection *inspection = profile->inspection;
    struct id_map earlier = {0};
    for (uint32_t i = 0; i < inspection->rules.count; i++)
        id_map_intern(&earlier, (uintptr_t)inspection->rules.items[i], i);
    uint32_t *ids = xcalloc(rules->count, sizeof *ids);
    for (size_t i = 0; i < rules->count; i++) {
        const char *name = profile_text(profile, rules->items[i].name);
        if ((ids[i] = id_map_get(&earlier, (uintptr_t)name)) == NO_ID) {
            ids[i] = (uint32_t)inspection->rules.count;
            array_push(&inspection->rules, name);
        }
    }
    id_map_free(&earlier);
    return ids;
}

void profile_suppress(struct profile *profile, const suppression_list *rules)
{
    if (!profile->inspection || rules->count == 0)
        return;
    struct matcher matcher = {rules, .names.profile = profile};
    uint32_t *ids = add_rule_names(profile, rules);
    for (size_t i = 0; i < profile->inspection->findings.count; i++) {
        struct finding *finding = &profile->inspection->findings.items[i];
        if (finding->rule != NO_ID)
            continue;
        uint32_t index = first_rule_for(&matcher, finding->site, finding->leak_kind);
        if (index == rules->count && finding->leak_kind == LEAK_INDIRECT)
            index = first_rule_for(&matcher, finding->link, LEAK_DEFINITE);
        finding->rule = index < rules->count ? ids[index] : NO_ID;
    }
    free(ids);
    stack_names_free(&matcher.names);
    array_free(&matcher.is_reached);
    id_map_free(&matcher.answers);
}

bool profile_suppress_by_files(struct profile *profile, const struct option_list *paths,
                               const char *folder, struct error *error)
{
    suppression_list rules = {0};
    bool is_read = suppressions_read(&rules, paths, folder, error);
    if (is_read && profile)
        profile_suppress(profile, &rules);
    suppressions_free(&rules);
    return is_read;
}
