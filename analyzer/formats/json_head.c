#include "analyzer/formats/json_head.h"

#include <string.h>

#include "analyzer/formats/json.h"
#include "analyzer/formats/json_outline.h"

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

bool json_head_read(const char *path, const char *run_id, struct json_head *head)
{
    struct error ignored;
    struct input input;
    struct json_object *id = input_open(&input, path, &ignored) ? value_of(&input, "run_id") : NULL;
    bool has_id = json_object_is_type(id, json_type_string);
    bool is_wanted = has_id && (!run_id || is_text(id, run_id));
    if (is_wanted) {
        struct json_object *summary = value_of(&input, "summary");
        *head = (struct json_head){xstrdup(json_object_get_string(id)),
                                   importance_of(figure_in(summary, "peak_bytes"),
                                                 figure_in(summary, "inherited_bytes"),
                                                 figure_in(summary, "failed_allocations"))};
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
