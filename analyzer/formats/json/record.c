#include "analyzer/formats/json/record.h"

#include <errno.h>
#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/formats/input.h"

/* Every ARRAY is a type of its own, so those of texts are copied to and from this one. */
typedef ARRAY(const char *) text_array;

void json_put(struct json_object *object, const char *key, struct json_object *value)
{
    json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT);
}

struct json_object *json_figure_new(int64_t figure)
{
    return figure == UNMEASURED ? NULL : json_object_new_int64(figure);
}

static struct json_object *texts_new(const void *member)
{
    text_array texts;
    memcpy(&texts, member, sizeof texts);
    struct json_object *array = json_object_new_array();
    for (size_t i = 0; i < texts.count; i++)
        json_object_array_add(array, json_text_new(texts.items[i]));
    return array;
}

static struct json_object *hex_new(uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, value);
    return value == UINT64_MAX ? NULL : json_object_new_string(text);
}

struct json_object *json_field_new(const struct json_field *field, const void *record)
{
    const void *member = (const char *)record + field->offset;
    switch (field->type) {
    case FIELD_FIGURE:
    case FIELD_MEASURED:
        return json_figure_new(*(const int64_t *)member);
    case FIELD_UNSIGNED:
        return json_object_new_uint64(*(const uint64_t *)member);
    case FIELD_ID:
        return json_figure_new(*(const int32_t *)member);
    case FIELD_CODE:
        return json_object_new_int(*(const int *)member);
    case FIELD_PERCENT:
        return json_object_new_double(*(const double *)member);
    case FIELD_FLAG:
        return json_object_new_boolean(*(const bool *)member);
    case FIELD_CHOICE:
        return json_object_new_string(field->choices[*(const unsigned *)member]);
    case FIELD_TEXT:
        return json_text_new(*(const char *const *)member ? *(const char *const *)member : "");
    case FIELD_OPTIONAL_TEXT:
        return json_text_new(*(const char *const *)member);
    case FIELD_TEXTS:
        return texts_new(member);
    case FIELD_HEX:
        return hex_new(*(const uint64_t *)member);
    }
    return NULL;
}

struct json_object *json_record_new(const struct json_field *fields, const void *record)
{
    struct json_object *object = json_object_new_object();
    for (; fields->key; fields++)
        json_put(object, fields->key, json_field_new(fields, record));
    return object;
}

static bool is_number(struct json_object *value)
{
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double);
}

/* Other tools respell integers, as 1e+17 or 5.0. */
static bool get_whole(struct json_object *value, uint64_t most, uint64_t *whole)
{
    double real = json_object_get_double(value);
    if (!is_number(value) || real < 0 || real != floor(real))
        return false;
    bool too_large = real >= 0x1p64 && json_object_is_type(value, json_type_double);
    *whole = too_large ? UINT64_MAX : json_object_get_uint64(value);
    return *whole <= most;
}

static const char *read_integer(enum json_field_type type, struct json_object *value, void *member)
{
    uint64_t whole = UINT64_MAX;
    if (type == FIELD_CODE) {
        bool valid = !value || get_whole(value, UINT8_MAX, &whole);
        *(int *)member = value ? (int)whole : 0;
        return valid ? NULL : "a whole number from 0 to 255, or null";
    }
    if (type == FIELD_ID) {
        bool valid = !value || get_whole(value, LIMIT_ROWS, &whole);
        *(uint32_t *)member = (uint32_t)whole;
        return valid ? NULL : "an index, or null";
    }
    bool valid = (!value && type == FIELD_MEASURED) ||
                 get_whole(value, type == FIELD_UNSIGNED ? UINT64_MAX : LIMIT_FIGURE, &whole);
    *(uint64_t *)member = whole;
    return valid ? NULL : "a whole number from 0 to 2^60";
}

static const char *read_text(struct profile *profile, struct json_object *value, const char **text)
{
    if (!json_object_is_type(value, json_type_string))
        return "a string";
    char *bytes = json_text_bytes(value);
    *text = profile_text(profile, bytes);
    free(bytes);
    return NULL;
}

static const char *read_texts(struct profile *profile, struct json_object *value, void *member)
{
    text_array texts;
    memcpy(&texts, member, sizeof texts);
    bool valid = json_object_is_type(value, json_type_array);
    for (size_t i = 0; valid && i < json_object_array_length(value); i++) {
        const char *text = NULL;
        valid = !read_text(profile, json_object_array_get_idx(value, i), &text);
        array_push(&texts, text);
    }
    memcpy(member, &texts, sizeof texts);
    return valid ? NULL : "an array of strings";
}

static const char *read_choice(const char *const *choices, struct json_object *value,
                               unsigned *choice)
{
    for (*choice = 0; value && choices[*choice]; ++*choice)
        if (strcmp(choices[*choice], json_object_get_string(value)) == 0)
            return NULL;
    return "one of the words that the schema lists";
}

static const char *read_hex(struct json_object *value, uint64_t *number)
{
    *number = UINT64_MAX;
    if (!value)
        return NULL;
    const char *text = json_object_get_string(value);
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 16);
    return strncmp(text, "0x", 2) == 0 && !*end && !errno ? NULL : "a string such as \"0x1f\"";
}

const char *json_field_read(struct profile *profile, const struct json_field *field,
                            struct json_object *value, void *record)
{
    void *member = (char *)record + field->offset;
    switch (field->type) {
    case FIELD_PERCENT: {
        double percent = *(double *)member = json_object_get_double(value);
        return is_number(value) && percent >= 0 && percent <= 100 ? NULL : "a number from 0 to 100";
    }
    case FIELD_FLAG:
        *(bool *)member = json_object_get_boolean(value);
        return json_object_is_type(value, json_type_boolean) ? NULL : "true or false";
    case FIELD_CHOICE:
        return read_choice(field->choices, value, member);
    case FIELD_TEXT:
        return read_text(profile, value, member);
    case FIELD_OPTIONAL_TEXT:
        return value ? read_text(profile, value, member) : NULL;
    case FIELD_TEXTS:
        return read_texts(profile, value, member);
    case FIELD_HEX:
        return read_hex(value, member);
    default:
        return read_integer(field->type, value, member);
    }
}

/* True for U+EF80 to U+EFFF, which stand for bytes that are not valid UTF-8. */
static bool stands_for_byte(const unsigned char *at)
{
    return at[0] == 0xEE && (at[1] & 0xFE) == 0xBE && (at[2] & 0xC0) == 0x80;
}

/* Returns 0 unless a well-formed character starts here. mbrlen would depend on the locale, and
 * accepts code points past U+10FFFF. */
static size_t character_length(const unsigned char *at)
{
    if (at[0] < 0x80)
        return 1;
    unsigned lowest = at[0] == 0xE0 ? 0xA0 : at[0] == 0xF0 ? 0x90 : 0x80;
    unsigned highest = at[0] == 0xED ? 0x9F : at[0] == 0xF4 ? 0x8F : 0xBF;
    if (at[0] < 0xC2 || at[0] > 0xF4 || at[1] < lowest || at[1] > highest)
        return 0;
    size_t length = at[0] >= 0xF0 ? 4 : at[0] >= 0xE0 ? 3 : 2;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

struct json_object *json_text_new(const char *text)
{
    if (!text)
        return NULL;
    const char *past_ascii = text;
    while ((signed char)*past_ascii > 0)
        past_ascii++;
    if (!*past_ascii)
        return json_object_new_string_len(text, (int)(past_ascii - text));
    unsigned char *valid = xmalloc(3 * strlen(text) + 1);
    unsigned char *out = valid;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = stands_for_byte(at) ? 0 : character_length(at);
        if (length == 0) {
            *out++ = 0xEE;
            *out++ = 0xBC | *at >> 6;
            *out++ = 0x80 | (*at++ & 0x3F);
        }
        for (; length > 0; length--)
            *out++ = *at++;
    }
    struct json_object *string = json_object_new_string_len((char *)valid, (int)(out - valid));
    free(valid);
    return string;
}

char *json_text_bytes(struct json_object *string)
{
    char *text = xstrdup(json_object_get_string(string));
    unsigned char *out = (unsigned char *)text;
    for (const unsigned char *at = out; *at;) {
        if (stands_for_byte(at)) {
            *out++ = (at[1] & 0x03) << 6 | (at[2] & 0x3F);
            at += 3;
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
    return text;
}

enum { GROUP = 10000, LONGEST_NUMBER = 32, BATCH = 256, ROWS_AHEAD = 32 };

/* Nearly all numbers are below GROUP, and are copied from here with their comma. */
static struct spelling {
    char text[7];
    uint8_t length;
} spellings[GROUP];

static void fill_spellings(void)
{
    for (int number = 0; number < GROUP; number++) {
        struct spelling spelling = number < 10 ? (struct spelling){"", 1} : spellings[number / 10];
        spelling.text[spelling.length - 1] = (char)('0' + number % 10);
        spelling.text[spelling.length++] = ',';
        spellings[number] = spelling;
    }
}

/* May scribble on the bytes after the comma. */
static inline char *put_small(char *out, uint64_t number)
{
    size_t length = spellings[number].length;
    memcpy(out, &spellings[number], sizeof *spellings);
    return out + length;
}

static char *put_large(char *out, uint64_t number)
{
    uint64_t leading = number / GROUP;
    unsigned group = number % GROUP;
    out = (leading < GROUP ? put_small(out, leading) : put_large(out, leading)) - 1;
    memset(out, '0', 4);
    return put_small(out + 5 - spellings[group].length, group);
}

static inline char *put_integer(char *out, int64_t value)
{
    if (__builtin_expect((uint64_t)value < GROUP, true))
        return put_small(out, (uint64_t)value);
    *out = '-';
    out += value < 0;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    return magnitude < GROUP ? put_small(out, magnitude) : put_large(out, magnitude);
}

/* With memcpy, because a change is packed. */
static inline int64_t load(const char *field, size_t width)
{
    int32_t narrow;
    int64_t wide;
    if (width == sizeof narrow) {
        memcpy(&narrow, field, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, field, sizeof wide);
    return wide;
}

static inline bool store(char *field, size_t width, int64_t value)
{
    int32_t narrow = (int32_t)value;
    if (width == sizeof narrow) {
        memcpy(field, &narrow, sizeof narrow);
        return narrow == value;
    }
    memcpy(field, &value, sizeof value);
    return true;
}

/* Inlined, so that each coding gets a loop with no test of it. */
__attribute__((always_inline)) static inline char *put_rows(char *out, struct json_rows fields,
                                                            size_t row, size_t end, size_t width,
                                                            enum json_column_coding coding)
{
    const char *field = (char *)fields.items + row * fields.size;
    size_t ahead = end + ROWS_AHEAD <= fields.count ? ROWS_AHEAD * fields.size : 0;
    int64_t previous = coding == CODING_STEP && row > 0 ? load(field - fields.size, width) : 0;
    for (; row < end; row++, field += fields.size) {
        __builtin_prefetch(field + ahead);
        int64_t value = load(field, width);
        out = put_integer(out, coding == CODING_BACK ? (int64_t)row - value : value - previous);
        if (coding == CODING_STEP)
            previous = value;
    }
    return out;
}

static char *put_batch(char *out, const struct json_column *column, struct json_rows rows,
                       size_t first)
{
    size_t end = first + BATCH < rows.count ? first + BATCH : rows.count;
    rows.items = (char *)rows.items + column->offset;
    if (column->coding == CODING_BACK)
        return put_rows(out, rows, first, end, column->width, CODING_BACK);
    if (column->coding == CODING_STEP)
        return put_rows(out, rows, first, end, column->width, CODING_STEP);
    if (column->width == sizeof(int32_t))
        return put_rows(out, rows, first, end, sizeof(int32_t), CODING_PLAIN);
    return put_rows(out, rows, first, end, sizeof(int64_t), CODING_PLAIN);
}

void json_column_write(const struct json_column *column, struct json_rows rows, FILE *stream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_spellings);
    char buffer[64 * 1024];
    char *out = buffer;
    fputc('"', stream);
    for (size_t first = 0; first < rows.count; first += BATCH) {
        if (out > buffer + sizeof buffer - (size_t)BATCH * LONGEST_NUMBER) {
            fwrite(buffer, 1, (size_t)(out - buffer), stream);
            out = buffer;
        }
        out = put_batch(out, column, rows, first);
    }
    if (rows.count > 0)
        fwrite(buffer, 1, (size_t)(out - buffer) - 1, stream);
    fputc('"', stream);
}

/* Returns where the integer ends, or NULL if there is none that fits 64 bits. */
static inline const char *scan_integer(const char *at, int64_t *value)
{
    bool negative = *at == '-';
    at += negative;
    const char *first = at;
    uint64_t magnitude = 0;
    for (unsigned digit; (digit = (unsigned)(*at - '0')) < 10; at++)
        magnitude = magnitude * 10 + digit;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return at > first && at - first <= 19 && magnitude <= (uint64_t)INT64_MAX + negative ? at
                                                                                         : NULL;
}

bool json_column_read(const struct json_column *column, struct json_rows rows, const char *text)
{
    const struct json_column layout = *column;
    if (*text++ != '"')
        return false;
    int64_t previous = 0;
    for (size_t row = 0; row < rows.count; row++) {
        int64_t value;
        if ((row > 0 && *text++ != ',') || !(text = scan_integer(text, &value)))
            return false;
        bool overflow = layout.coding == CODING_BACK
                            ? __builtin_sub_overflow((int64_t)row, value, &value)
                            : __builtin_add_overflow(previous, value, &value);
        if (overflow ||
            !store((char *)rows.items + row * rows.size + layout.offset, layout.width, value))
            return false;
        if (layout.coding == CODING_STEP)
            previous = value;
    }
    return *text == '"';
}
