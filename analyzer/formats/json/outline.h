/* Finds where the values of a JSON text begin and end, so that json-c can be given one record at a
 * time. Parsing a whole profile would take several times its size in memory, most of it for
 * "functions", which no reader needs; and it would yield nothing from a file that was cut short. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/formats/input.h"
#include "analyzer/model/importance.h"

/* Part of the input's buffer. A span with no start is a value that is absent. */
struct json_span {
    char *start, *end;
    size_t value_count; /* An upper bound, for refusing it before it is parsed. */
    bool cut;           /* The text ends inside it. */
};

struct json_member {
    struct json_span key, value;
};

/* The members of an object, or the elements of an array, one by one. */
struct json_cursor {
    struct input *input;
    char *at;
    char closer;
    bool started, cut;
};

/* False, with the input failed, unless the value opens with that bracket. */
bool json_cursor_open(struct json_cursor *cursor, struct input *input, struct json_span value,
                      char bracket, const char *name);

/* False after the last one, where the text is cut, and after a failure. */
bool json_cursor_next(struct json_cursor *cursor, struct json_member *member);

/* Returns the value of the last member with the key. */
struct json_span json_find(const struct json_member *members, size_t count, const char *key);

/* Returns a new reference. NULL for null, for an absent or cut value, and after a failure. */
struct json_object *json_parse(struct input *input, struct json_span value);

/* Points the input's line number at a place in its buffer, or at none, for input_fail. */
struct input *json_at(struct input *input, const char *place);

/* Whose a JSON profile is, found without reading its tables. */

struct json_head {
    char *run_id; /* Or NULL. The caller frees it. */
    struct importance importance;
    int64_t pid, ends_at_us; /* Each 0 if it is not known. The latter is of the Unix epoch. */
    bool is_running;
};

/* False for a file that names no run. With a `run_id`, it is false too for another run's profile,
 * of which it reads as little as it can. */
bool json_head_read(const char *path, const char *run_id, struct json_head *head);

/* True if what has been read of the input holds "format": "massline". */
bool json_head_is_ours(struct input *input);
