/* Structs of the model to and from json-c's objects, as json_layout.h lays them out. */
#pragma once

#include <json-c/json_object.h>

#include "analyzer/formats/json_layout.h"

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
