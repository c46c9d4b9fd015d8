#include "analyzer/leaks/suppressions.h"

#include <ctype.h>
#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/formats/input.h"
#include "analyzer/model/inspection.h"

enum { ALL_FATES = (1 << FATE_SUPPRESSED) - 1, MOST_FRAMES = 500 };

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

static unsigned read_fates(struct input *input, char *list)
{
    unsigned fates = 0;
    for (char *rest, *word = strtok_r(list, ", ", &rest); word;
         word = strtok_r(NULL, ", ", &rest)) {
        enum fate fate = 0;
        while (fate < FATE_SUPPRESSED && strcmp(word, fate_names[fate]) != 0)
            fate++;
        if (fate < FATE_SUPPRESSED)
            fates |= 1U << fate;
        else if (strcmp(word, "all") == 0)
            fates = ALL_FATES;
        else if (strcmp(word, "none") != 0)
            input_fail(input, "'%s' is no kind of leak", word);
    }
    return fates;
}

static void read_rule_line(struct input *input, struct suppression *rule, char *line)
{
    static const char *const prefixes[] = {[PATTERN_FUNCTION] = "fun:",
                                           [PATTERN_OBJECT] = "obj:",
                                           [PATTERN_SOURCE] = "src:",
                                           [PATTERN_ANY_FRAMES] = "..."};
    if (after(line, "match-leak-kinds:")) {
        rule->fates = read_fates(input, after(line, "match-leak-kinds:"));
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
    struct suppression rule = {xstrdup(line ? line : ""), .fates = ALL_FATES};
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
            struct suppression rule = {xstrdup(line), .fates = ALL_FATES & ~(1U << FATE_REACHABLE)};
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
