#include "analyzer/formats/json/outline.h"

#include <json-c/json_tokener.h>
#include <string.h>

#include "analyzer/formats/input.h"
#include "analyzer/formats/json/json.h"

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

/* The value of a top-level key, if it lies whole within what has been read. A new reference. */
static struct json_object *buffered_value(struct input *input, const char *key, bool *found)
{
    char *start = input->buffer.items + input->position;
    struct json_span document = {.start = start + strspn(start, " \t\r\n")};
    struct json_cursor cursor;
    struct json_member member;
    json_cursor_open(&cursor, input, document, '{', "the profile");
    *found = false;
    while (!*found && json_cursor_next(&cursor, &member))
        *found = json_find(&member, 1, key).start && !member.value.cut;
    return *found ? json_parse(input, member.value) : NULL;
}

/* A large profile's summary follows its tables, and a tool may have sorted the keys. */
static struct json_object *value_of(struct input *input, const char *key)
{
    bool found;
    struct json_object *value = buffered_value(input, key, &found);
    return found || input->failed || !input_read_all(input) ? value
                                                            : buffered_value(input, key, &found);
}

static bool is_text(struct json_object *value, const char *text)
{
    return json_object_is_type(value, json_type_string) &&
           strcmp(json_object_get_string(value), text) == 0;
}

static int64_t figure_in(const struct json_object *summary, const char *key)
{
    return json_object_get_int64(json_object_object_get(summary, key));
}

static int64_t number_of(struct input *input, const char *key)
{
    struct json_object *value = value_of(input, key);
    int64_t number = json_object_get_int64(value);
    json_object_put(value);
    return number;
}

static void read_process(struct input *input, const struct json_object *summary,
                         struct json_head *head)
{
    struct json_object *ended = value_of(input, "ended");
    head->is_running = is_text(json_object_object_get(ended, "how"), "running");
    json_object_put(ended);
    head->pid = number_of(input, "pid");
    if (__builtin_add_overflow(number_of(input, "started_at_us"),
                               figure_in(summary, "duration_ns") / 1000, &head->ends_at_us))
        head->ends_at_us = 0;
}

bool json_head_read(const char *path, const char *run_id, struct json_head *head)
{
    struct error ignored;
    struct input input;
    struct json_object *id = input_open(&input, path, &ignored) ? value_of(&input, "run_id") : NULL;
    bool has_id = json_object_is_type(id, json_type_string);
    bool is_wanted = has_id && (!run_id || is_text(id, run_id));
    if (is_wanted) {
        struct json_object *summary = value_of(&input, "summary");
        *head = (struct json_head){.run_id = xstrdup(json_object_get_string(id)),
                                   .importance =
                                       importance_of(figure_in(summary, "peak_bytes"),
                                                     figure_in(summary, "inherited_bytes"),
                                                     figure_in(summary, "failed_allocations"),
                                                     figure_in(summary, "resident_mapped_bytes"))};
        read_process(&input, summary, head);
        json_object_put(summary);
    }
    json_object_put(id);
    input_close(&input);
    return is_wanted;
}

bool json_head_is_ours(struct input *input)
{
    bool found;
    struct json_object *format = buffered_value(input, "format", &found);
    bool is_ours = is_text(format, JSON_FORMAT_NAME);
    json_object_put(format);
    return is_ours;
}
