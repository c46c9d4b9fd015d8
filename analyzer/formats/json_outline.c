#include "analyzer/formats/json_outline.h"

#include <json-c/json_tokener.h>
#include <string.h>

#include "analyzer/formats/input_limits.h"

#define BLANKS " \t\r\n"

struct input *json_at(struct input *input, const char *place)
{
    input->line_number = place != NULL;
    for (const char *at = input->buffer.items; place && at < place; at++)
        input->line_number += *at == '\n';
    return input;
}

/* Returns the closing quote, or the end of the text. */
static char *string_end(char *opening_quote)
{
    for (char *at = opening_quote + 1;; at += 1 + (at[1] != '\0')) {
        at += strcspn(at, "\"\\");
        if (*at != '\\')
            return at;
    }
}

/* Only matches brackets and quotes. json-c checks the rest, if the value is ever wanted. */
static struct json_span scan_value(char *start)
{
    struct json_span span = {.start = start, .end = start, .value_count = 1};
    if (!*start || !strchr("\"[{", *start)) {
        span.end += strcspn(start, ",]}" BLANKS);
        span.cut = !*span.end;
        return span;
    }
    for (size_t depth = 0; *span.end;) {
        char mark = *span.end;
        if (mark == '"' && !*(span.end = string_end(span.end)))
            break;
        span.end++;
        depth += (mark == '[' || mark == '{') - (mark == ']' || mark == '}');
        span.value_count += mark == ',' || mark == '[' || mark == '{';
        if (depth == 0)
            return span;
    }
    span.cut = true;
    return span;
}

bool json_cursor_open(struct json_cursor *cursor, struct input *input, struct json_span value,
                      char bracket, const char *name)
{
    *cursor = (struct json_cursor){.input = input, .closer = bracket == '[' ? ']' : '}'};
    if (!value.start)
        return input_fail(json_at(input, NULL), "'%s' is missing", name);
    cursor->at = value.start + 1;
    return *value.start == bracket || input_fail(json_at(input, value.start), "'%s' must be an %s",
                                                 name, bracket == '[' ? "array" : "object");
}

static char peek(struct json_cursor *cursor)
{
    cursor->at += strspn(cursor->at, BLANKS);
    cursor->cut = !*cursor->at;
    return *cursor->at;
}

static bool expect(struct json_cursor *cursor, char mark)
{
    if (peek(cursor) != mark && !cursor->cut)
        input_fail(json_at(cursor->input, cursor->at), "bad JSON: expected '%c'", mark);
    return *cursor->at == mark;
}

static bool take_value(struct json_cursor *cursor, struct json_span *value)
{
    if (!peek(cursor))
        return false;
    *value = scan_value(cursor->at);
    cursor->at = value->end;
    return value->end > value->start ||
           input_fail(json_at(cursor->input, cursor->at), "bad JSON: expected a value");
}

bool json_cursor_next(struct json_cursor *cursor, struct json_member *member)
{
    if (cursor->input->failed || peek(cursor) == cursor->closer)
        return false;
    if (cursor->started && !expect(cursor, ','))
        return false;
    cursor->at += cursor->started;
    cursor->started = true;
    if (cursor->closer == '}') {
        if (!expect(cursor, '"') || !take_value(cursor, &member->key) || !expect(cursor, ':'))
            return false;
        cursor->at++;
    }
    return take_value(cursor, &member->value);
}

struct json_span json_find(const struct json_member *members, size_t count, const char *key)
{
    size_t length = strlen(key);
    while (count-- > 0) {
        const struct json_span *quoted = &members[count].key;
        if ((size_t)(quoted->end - quoted->start) == length + 2 &&
            memcmp(quoted->start + 1, key, length) == 0)
            return members[count].value;
    }
    return (struct json_span){0};
}

struct json_object *json_parse(struct input *input, struct json_span value)
{
    if (!value.start || input->failed)
        return NULL;
    if (value.value_count > LIMIT_RECORD_VALUES || value.end - value.start >= INT32_MAX) {
        input_fail(json_at(input, value.start), "a record has more values than the limit of %d",
                   LIMIT_RECORD_VALUES);
        return NULL;
    }
    /* Not JSON_TOKENER_STRICT, under which json-c 0.18 refuses every byte above 127. */
    struct json_tokener *tokener = json_tokener_new();
    /* json-c takes a number to be unfinished until it sees what follows. */
    char following = *value.end;
    *value.end = '\0';
    struct json_object *parsed =
        json_tokener_parse_ex(tokener, value.start, (int)(value.end - value.start) + !value.cut);
    *value.end = following;
    enum json_tokener_error status = json_tokener_get_error(tokener);
    const char *stop = value.start + json_tokener_get_parse_end(tokener);
    if (status == json_tokener_success && stop < value.end)
        status = json_tokener_error_parse_unexpected;
    if (status != json_tokener_success && !(value.cut && status == json_tokener_continue))
        input_fail(json_at(input, stop), "bad JSON: %s", json_tokener_error_desc(status));
    json_tokener_free(tokener);
    return parsed;
}
