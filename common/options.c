#include "common/options.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/bounded_text.h"

/* A number as typed: whole + fraction / scale. */
struct decimal {
    int64_t whole, fraction, scale;
    const char *rest;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool read_decimal(const char *text, struct decimal *number)
{
    const int64_t finest_scale = 1000000000000;
    *number = (struct decimal){.scale = 1};
    text += *text == '+';
    if (!is_digit(text[text[0] == '.']))
        return false;
    for (; is_digit(*text); text++)
        if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
            __builtin_add_overflow(number->whole, *text - '0', &number->whole))
            return false;
    if (*text == '.')
        for (text++; is_digit(*text); text++)
            if (number->scale < finest_scale) {
                number->fraction = number->fraction * 10 + (*text - '0');
                number->scale *= 10;
            }
    number->rest = text;
    return true;
}

/* A row that gives no range takes any number from 0 up. */
static int64_t upper_bound(const struct option_spec *spec)
{
    return spec->min == 0 && spec->max == 0 ? INT64_MAX : spec->max;
}

static bool set_in_range(const struct option_spec *spec, int64_t value, int64_t *field)
{
    if (value < spec->min || value > upper_bound(spec))
        return false;
    *field = value;
    return true;
}

static bool set_integer(const struct option_spec *spec, const char *text, int64_t *field)
{
    bool negative = *text == '-';
    struct decimal number;
    return read_decimal(text + negative, &number) && !*number.rest && number.scale == 1 &&
           set_in_range(spec, negative ? -number.whole : number.whole, field);
}

/* A list of these ends with no suffix. */
struct decimal_unit {
    const char *suffix;
    double times, over;
};

static const struct decimal_unit percent_units[] = {{"", 1, 1}, {"%", 1, 1}, {0}};
static const struct decimal_unit time_units[] = {
    {"", 1, 1},     {"ms", 1, 1000}, {"s", 1, 1},     {"m", 60, 1},
    {"min", 60, 1}, {"h", 3600, 1},  {"d", 86400, 1}, {0}};

static bool set_decimal(const struct option_spec *spec, const char *text,
                        const struct decimal_unit *unit, double *field)
{
    struct decimal number;
    if (!read_decimal(text, &number))
        return false;
    while (unit->suffix && strcmp(number.rest, unit->suffix) != 0)
        unit++;
    if (!unit->suffix)
        return false;
    /* One division of whole numbers rounds as strtod would. */
    double scale = (double)number.scale;
    double value = ((double)number.whole * scale + (double)number.fraction) * unit->times /
                   (scale * unit->over);
    if (value < (double)spec->min || value > (double)upper_bound(spec))
        return false;
    *field = value;
    return true;
}

/* K and KiB are 1024 bytes and KB is 1000, as in coreutils. Returns 0 for any other text. */
static int64_t unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    char lower[4] = "";
    if (strlen(unit) >= sizeof lower)
        return 0;
    for (size_t i = 0; unit[i]; i++)
        lower[i] = (char)(unit[i] >= 'A' && unit[i] <= 'Z' ? unit[i] - 'A' + 'a' : unit[i]);
    if (!lower[0] || !strcmp(lower, "b"))
        return 1;
    const char *prefix = strchr(prefixes, lower[0]);
    bool binary = !lower[1] || !strcmp(lower + 1, "i") || !strcmp(lower + 1, "ib");
    if (!prefix || (!binary && strcmp(lower + 1, "b") != 0))
        return 0;
    int64_t bytes = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        bytes *= binary ? 1024 : 1000;
    return bytes;
}

static bool set_size(const struct option_spec *spec, const char *text, int64_t *field)
{
    struct decimal number;
    if (!read_decimal(text, &number))
        return false;
    int64_t unit = unit_bytes(number.rest + (*number.rest == ' '));
    int64_t part = (int64_t)((double)number.fraction * (double)unit / (double)number.scale);
    int64_t bytes;
    return unit && !__builtin_mul_overflow(number.whole, unit, &bytes) &&
           !__builtin_add_overflow(bytes, part, &bytes) && set_in_range(spec, bytes, field);
}

static bool set_choice(const char *choices, const char *text, int *field)
{
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && !strncmp(choices, text, length)) {
            *field = index;
            return true;
        }
        choices += length + (choices[length] == '|');
    }
    return false;
}

static bool set_switch(const char *text, bool *field)
{
    int index = 1;
    if (text && !set_choice("no|yes", text, &index))
        return false;
    *field = index;
    return true;
}

static bool add_to_list(const char *text, struct option_list *list)
{
    if (list->count == OPTION_LIST_LIMIT)
        return false;
    list->items[list->count++] = text;
    return true;
}

static bool needs_value(const struct option_spec *spec)
{
    return spec->kind != OPTION_FLAG && spec->kind != OPTION_YES_NO && spec->kind != OPTION_IGNORED;
}

/* The text is NULL only where needs_value() allows it. */
static bool set_field(const struct option_spec *spec, const char *text, void *field)
{
    switch (spec->kind) {
    case OPTION_FLAG:
    case OPTION_YES_NO:
        return set_switch(text, field);
    case OPTION_INTEGER:
        return set_integer(spec, text, field);
    case OPTION_PERCENT:
        return set_decimal(spec, text, percent_units, field);
    case OPTION_SECONDS:
        return set_decimal(spec, text, time_units, field);
    case OPTION_SIZE:
        return set_size(spec, text, field);
    case OPTION_CHOICE:
        return set_choice(spec->value, text, field);
    case OPTION_TEXT:
        *(const char **)field = text;
        return *text;
    case OPTION_LIST:
        return add_to_list(text, field);
    case OPTION_IGNORED:
        break;
    }
    return true;
}

static void describe_range(const struct option_spec *spec, struct bounded_text *text)
{
    bounded_add(text, " from ");
    bounded_add_integer(text, spec->min);
    if (upper_bound(spec) >= INT32_MAX) {
        bounded_add(text, " up");
        return;
    }
    bounded_add(text, " to ");
    bounded_add_integer(text, spec->max);
}

static void describe_bad_value(const struct option_spec *spec, const char *value, char *message)
{
    static const char *const wanted[] = {
        [OPTION_FLAG] = " takes no value",
        [OPTION_YES_NO] = " takes yes or no",
        [OPTION_INTEGER] = " takes a whole number",
        [OPTION_PERCENT] = " takes a percentage",
        [OPTION_SECONDS] = " takes a number of seconds, or a time such as 0.5s, 5m or 1h",
        [OPTION_SIZE] = " takes a size such as 1000000, 64MiB or 1.5GB",
        [OPTION_CHOICE] = " takes one of ",
    };
    struct bounded_text text = bounded_start(message, OPTION_MESSAGE_SIZE);
    bounded_add(&text, "--");
    bounded_add(&text, spec->name);
    if (!value || spec->kind == OPTION_TEXT) {
        bounded_add(&text, " needs a value: --");
        bounded_add(&text, spec->name);
        bounded_add(&text, "=");
        bounded_add(&text, spec->value ? spec->value : "VALUE");
    } else if (spec->kind == OPTION_LIST) {
        bounded_add(&text, " may be given at most ");
        bounded_add_integer(&text, OPTION_LIST_LIMIT);
        bounded_add(&text, " times");
    } else {
        bounded_add(&text, wanted[spec->kind]);
        if (spec->kind == OPTION_CHOICE)
            bounded_add(&text, spec->value);
        if (spec->kind == OPTION_INTEGER || spec->kind == OPTION_PERCENT)
            describe_range(spec, &text);
        bounded_add(&text, ", not ");
        bounded_add_quoted(&text, value, strlen(value));
    }
}

static void describe_unknown(const struct option_group *groups, const char *word, char *message)
{
    const char *name = word + strspn(word, "-");
    struct spelling spelling = {.word = name, .length = strcspn(name, "=")};
    for (const struct option_group *group = groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            spelling_consider(&spelling, spec->name);
    spelling_consider(&spelling, "help");
    spelling_consider(&spelling, "version");

    struct bounded_text text = bounded_start(message, OPTION_MESSAGE_SIZE);
    bounded_add(&text, "unknown option ");
    bounded_add_quoted(&text, word, strcspn(word, "="));
    if (spelling.nearest) {
        bounded_add(&text, "; did you mean '--");
        bounded_add(&text, spelling.nearest);
        bounded_add(&text, "'?");
    }
}

static bool word_names(const char *word, const struct option_spec *spec)
{
    if (word[0] != '-' || !word[1])
        return false;
    if (word[1] != '-')
        return word[1] == spec->letter && (!word[2] || needs_value(spec));
    size_t length = strcspn(word + 2, "=");
    return !strncmp(word + 2, spec->name, length) && !spec->name[length];
}

/* A long option never takes the next word: "--massif-out-file ./prog" must not overwrite prog. */
static int apply(const struct option_spec *spec, void *field, char *const *words, char *message)
{
    const char *word = words[0];
    const char *value = NULL;
    int taken = 1;
    if (word[1] == '-') {
        value = strchr(word, '=');
        value = value ? value + 1 : NULL;
    } else if (word[2]) {
        value = word + 2 + (word[2] == '=');
    } else if (needs_value(spec)) {
        value = words[1];
        taken = 2;
    }
    if ((value || !needs_value(spec)) && set_field(spec, value, field))
        return taken;
    describe_bad_value(spec, value, message);
    return 0;
}

int option_parse(const struct option_group *groups, void *values, char *const *words,
                 char message[OPTION_MESSAGE_SIZE])
{
    for (const struct option_group *group = groups; group && group->specs; group++)
        for (const struct option_spec *spec = group->specs; spec->name; spec++)
            if (word_names(words[0], spec))
                return apply(spec, (char *)values + group->offset + spec->offset, words, message);
    describe_unknown(groups, words[0], message);
    return 0;
}

static bool is_blank(char c)
{
    return c && strchr(" \t\r\n", c);
}

/* Removes the quotes of one word, in place. Returns what follows it; NULL if a quote stays open. */
static char *unquote_word(char *word)
{
    char *in = word;
    char quote = '\0';
    for (; *in && (quote || !is_blank(*in)); in++) {
        if (*in == '\\' && in[1] && (!quote || (quote == '"' && strchr("\"\\$`", in[1]))))
            *word++ = *++in;
        else if (*in == quote)
            quote = '\0';
        else if (!quote && (*in == '"' || *in == '\''))
            quote = *in;
        else
            *word++ = *in;
    }
    char *rest = *in ? in + 1 : in;
    *word = '\0';
    return quote ? NULL : rest;
}

bool option_parse_size(const char *text, int64_t *bytes)
{
    return set_size(&(struct option_spec){.kind = OPTION_SIZE, .max = INT64_MAX}, text, bytes);
}

bool option_parse_percent(const char *text, double *percent)
{
    return set_decimal(&(struct option_spec){.max = 100}, text, percent_units, percent);
}

int option_split_words(char *text, char **words, size_t capacity, char message[OPTION_MESSAGE_SIZE])
{
    struct bounded_text cause = bounded_start(message, OPTION_MESSAGE_SIZE);
    for (size_t count = 0; count < capacity; count++) {
        while (is_blank(*text))
            text++;
        words[count] = *text ? text : NULL;
        if (!*text)
            return (int)count;
        text = unquote_word(text);
        if (!text) {
            bounded_refusal(message, OPTION_MESSAGE_SIZE, "a quote in ", words[count],
                            " is never closed");
            return -1;
        }
    }
    bounded_add(&cause, "more than ");
    bounded_add_integer(&cause, (int64_t)capacity - 1);
    bounded_add(&cause, " words");
    return -1;
}

enum { LONGEST_WORD = 48, SHORTEST_ABBREVIATION = 3 };

static uint8_t smaller(int a, int b)
{
    return (uint8_t)(a < b ? a : b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t rows[3][LONGEST_WORD + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_length; i++) {
        uint8_t *row = rows[i % 3];
        const uint8_t *above = rows[(i + 2) % 3];
        const uint8_t *two_above = rows[(i + 1) % 3];
        row[0] = (uint8_t)i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] =
                smaller(smaller(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void spelling_consider(struct spelling *spelling, const char *name)
{
    size_t length = strlen(name);
    if (length > LONGEST_WORD || spelling->length > LONGEST_WORD)
        return;
    size_t distance = edit_distance(spelling->word, spelling->length, name, length);
    bool is_part = spelling->length >= SHORTEST_ABBREVIATION &&
                   memmem(name, length, spelling->word, spelling->length);
    if (!is_part && distance * 3 > length)
        return;
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}
