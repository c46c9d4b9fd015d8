#include "analyzer/leaks/suppressions.h"

#include <ctype.h>
#include <fnmatch.h>
#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/formats/input.h"
#include "analyzer/model/inspection.h"
#include "analyzer/symbols/symbol_table.h"

enum { ALL_LEAK_KINDS = (1 << LEAK_SUPPRESSED) - 1, MOST_FRAMES = 500 };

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
        array_push(&rule->patterns,
                   (struct frame_pattern){kind, xstrdup(after(line, prefixes[kind]))});
}

static void free_rule(struct suppression *rule)
{
    for (size_t i = 0; i < rule->patterns.count; i++)
        free(rule->patterns.items[i].text);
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
        char *pattern = after(line, "leak:");
        if (strcmp(line, "{") == 0) {
            read_braced_rule(input, rules);
        } else if (pattern && *pattern) {
            struct suppression rule = {xstrdup(line),
                                       .leak_kinds = ALL_LEAK_KINDS & ~(1U << LEAK_REACHABLE)};
            array_push(&rule.patterns, (struct frame_pattern){PATTERN_ANYWHERE, xstrdup(pattern)});
            array_push(rules, rule);
        } else {
            input_fail(input,
                       "this is neither leak:PATTERN nor the { that opens a rule of memcheck's");
        }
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

/* A function of a stack, inlined or not. What is unknown is "???", as in Valgrind. */
struct call {
    const char *function, *qualified, *file, *module;
    uint32_t line;
};

struct matcher {
    const struct profile *profile;
    ARRAY(struct call) calls; /* Of the stack at hand, innermost first. */
    ARRAY(bool) is_reached;   /* By call: the rule's patterns so far can end just before it. */
};

/* Only * and ? are special. */
static char *glob_of(const char *before, const char *text, size_t length, const char *after)
{
    char *glob = xmalloc(2 * length + strlen(before) + strlen(after) + 1),
         *out = stpcpy(glob, before);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '[' || text[i] == '\\')
            *out++ = '\\';
        *out++ = text[i];
    }
    memcpy(out, after, strlen(after) + 1);
    return glob;
}

/* Profiles have demangled names. A symbol with wildcards cannot be demangled, so its identifiers,
 * each of which follows its length, are looked for in their order. */
static char *glob_of_symbol(const char *symbol)
{
    char *name = demangle(symbol, false);
    if (name || strncmp(symbol, "_Z", 2) != 0) {
        char *glob = glob_of("", name ? name : symbol, strlen(name ? name : symbol), "");
        free(name);
        return glob;
    }
    char *glob = xstrdup("");
    for (char *at = (char *)symbol; *at;) {
        if (!isdigit((unsigned char)*at)) {
            at++;
            continue;
        }
        size_t length = strtoul(at, &at, 10), plain = strcspn(at, "*?");
        char *part = xstrndup(at, length < plain ? length : plain);
        at += strlen(part);
        glob = reconcat(glob, glob, "*", part, NULL);
        free(part);
    }
    return reconcat(glob, glob, *glob ? "*" : symbol, NULL);
}

static char *glob_of_pattern(struct frame_pattern pattern)
{
    const char *text = pattern.text;
    size_t length = strlen(text);
    if (pattern.kind == PATTERN_FUNCTION)
        return glob_of_symbol(text);
    if (pattern.kind != PATTERN_ANYWHERE)
        return glob_of("", text, length, "");
    bool at_start = text[0] == '^', at_end = length > at_start && text[length - 1] == '$';
    return glob_of(at_start ? "" : "*", text + at_start, length - at_start - at_end,
                   at_end ? "" : "*");
}

static bool fits(const char *glob, const char *text)
{
    return fnmatch(glob, text, 0) == 0;
}

static bool fits_source(const char *glob, const struct call *call)
{
    char *location = xasprintf("%s:%u", lbasename(call->file), call->line);
    bool is_fit = fits(glob, lbasename(call->file)) || fits(glob, location);
    free(location);
    return is_fit;
}

static bool fits_call(enum pattern_kind kind, const char *glob, const struct call *call)
{
    if (kind == PATTERN_OBJECT)
        return fits(glob, call->module);
    if (kind == PATTERN_SOURCE)
        return fits_source(glob, call);
    return fits(glob, call->function) || fits(glob, call->qualified) ||
           (kind == PATTERN_ANYWHERE && (fits(glob, call->file) || fits(glob, call->module)));
}

/* memcheck's stacks begin with the allocator's function. Ours do not say which that was. */
static bool fits_allocator(struct frame_pattern pattern)
{
    static const char *const names[] = {
        "malloc",         "calloc",        "realloc", "reallocarray", "memalign",
        "posix_memalign", "aligned_alloc", "valloc",  "_Znwm",        "_Znam"};
    if (pattern.kind == PATTERN_OBJECT)
        return strstr(pattern.text, "vgpreload") || strcmp(pattern.text, "*") == 0;
    bool is_fit = strncmp(pattern.text, "_Znw", 4) == 0 || strncmp(pattern.text, "_Zna", 4) == 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        is_fit |= fits(pattern.text, names[i]);
    return is_fit;
}

static const char *known(const char *text)
{
    return text ? text : "???";
}

static void list_calls(struct matcher *matcher, uint32_t stack)
{
    const struct profile *profile = matcher->profile;
    matcher->calls.count = 0;
    array_push(&matcher->calls, (struct call){0}); /* The allocator's. */
    for (; stack; stack = profile->stacks.items[stack].caller) {
        const struct frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
        const char *module =
            known(frame->module == NO_ID ? NULL : profile->modules.items[frame->module].path);
        for (uint32_t i = 0; i == 0 || i < frame->location_count; i++) {
            struct location at = frame->location_count
                                     ? profile->locations.items[frame->first_location + i]
                                     : (struct location){0};
            array_push(&matcher->calls, (struct call){known(at.function), known(at.qualified),
                                                      known(at.file), module, at.line});
        }
    }
    array_reserve(&matcher->is_reached, matcher->calls.count + 1);
}

static bool rule_fits(struct matcher *matcher, const struct suppression *rule, char *const *globs)
{
    size_t count = matcher->calls.count;
    bool *is_reached = matcher->is_reached.items, is_any = true;
    memset(is_reached, 0, count + 1);
    is_reached[0] = true;
    for (size_t p = 0; is_any && p < rule->patterns.count; p++) {
        struct frame_pattern pattern = rule->patterns.items[p];
        for (size_t i = 1;
             (pattern.kind == PATTERN_ANY_FRAMES || pattern.kind == PATTERN_ANYWHERE) && i <= count;
             i++)
            is_reached[i] |= is_reached[i - 1];
        if (pattern.kind == PATTERN_ANY_FRAMES)
            continue;
        is_any = false;
        for (size_t i = count; i-- > 0;) {
            is_reached[i + 1] =
                is_reached[i] && (i ? fits_call(pattern.kind, globs[p], &matcher->calls.items[i])
                                    : pattern.kind != PATTERN_ANYWHERE && fits_allocator(pattern));
            is_any |= is_reached[i + 1];
        }
        is_reached[0] = false;
    }
    return is_any;
}

static void apply(struct matcher *matcher, const struct suppression *rule, uint32_t id)
{
    const struct profile *profile = matcher->profile;
    struct id_map answers = {0}; /* By stack. */
    char **globs = xcalloc(rule->patterns.count, sizeof *globs);
    for (size_t i = 0; i < rule->patterns.count; i++)
        globs[i] = glob_of_pattern(rule->patterns.items[i]);
    for (size_t i = 0; i < profile->inspection->findings.count; i++) {
        struct finding *finding = &profile->inspection->findings.items[i];
        const struct {
            uint32_t site;
            enum leak_kind leak_kind;
        } subjects[] = {{finding->site, finding->leak_kind}, {finding->link, LEAK_DEFINITE}};
        for (int s = 0; s <= (finding->leak_kind == LEAK_INDIRECT) && finding->rule == NO_ID; s++) {
            if (!(rule->leak_kinds >> subjects[s].leak_kind & 1))
                continue;
            uint32_t stack = profile->sites.items[subjects[s].site].stack,
                     answer = id_map_get(&answers, stack);
            if (answer == NO_ID) {
                list_calls(matcher, stack);
                answer = id_map_intern(&answers, stack, rule_fits(matcher, rule, globs));
            }
            finding->rule = answer ? id : NO_ID;
        }
    }
    for (size_t i = 0; i < rule->patterns.count; i++)
        free(globs[i]);
    free(globs);
    id_map_free(&answers);
}

static void profile_suppress(struct profile *profile, const suppression_list *rules)
{
    struct matcher matcher = {.profile = profile};
    struct inspection *inspection = profile->inspection;
    size_t earlier = inspection ? inspection->rules.count : 0;
    for (size_t i = 0; inspection && i < rules->count; i++) {
        const char *name = profile_text(profile, rules->items[i].name);
        uint32_t id = 0;
        while (id < earlier && inspection->rules.items[id] != name)
            id++;
        if (id == earlier) {
            id = (uint32_t)inspection->rules.count;
            array_push(&inspection->rules, name);
        }
        apply(&matcher, &rules->items[i], id);
    }
    array_free(&matcher.calls);
    array_free(&matcher.is_reached);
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
