/* Structs of the model to and from json-c's objects, as json_layout.h lays them out. */
#pragma once

#include <json-c/json_object.h>
#include <stdio.h>

#include "analyzer/formats/json/layout.h"

/* Sets a member, taking over the value. The key must be in static storage. */
void json_put(struct json_object *object, const char *key, struct json_object *value);

/* A number, or null for UNMEASURED. */
struct json_object *json_figure_new(int64_t figure);

struct json_object *json_field_new(const struct json_field *field, const void *record);
struct json_object *json_record_new(const struct json_field *fields, const void *record);

/* Stores a value, NULL if absent, in the record; texts go to the profile. Returns NULL, or else
 * what the value should have been. */
const char *json_field_read(struct profile *profile, const struct json_field *field,
                            struct json_object *value, void *record);

/* Users' text in JSON. Paths and names are bytes, but JSON must be UTF-8. So a byte 0xNN that is no
 * part of a valid sequence is stored as the private-use character U+EFNN, and comes back intact. */

/* Returns a new JSON string, or NULL (JSON's null) for NULL. */
struct json_object *json_text_new(const char *text);

/* Returns the bytes that json_text_new was given. The caller frees them. */
char *json_text_bytes(struct json_object *string);

/* Bulk columns: a JSON string of comma-separated integers, one for each row. A large profile has
 * ten million of them, and json-c would take 72 bytes for each. */

struct json_rows {
    void *items;
    size_t count, size;
};

/* Writes the string, quotes included. */
void json_column_write(const struct json_column *column, struct json_rows rows, FILE *stream);

/* `text` starts at the opening quote. False unless it holds one fitting integer for each row. */
bool json_column_read(const struct json_column *column, struct json_rows rows, const char *text);
