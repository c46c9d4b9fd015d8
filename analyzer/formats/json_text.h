/* Users' text in JSON. Paths and names are bytes, but JSON must be UTF-8. So a byte 0xNN that is no
 * part of a valid sequence is stored as the private-use character U+EFNN, and comes back intact. */
#pragma once

#include <json-c/json_object.h>

/* Returns a new JSON string, or NULL (JSON's null) for NULL. */
struct json_object *json_text_new(const char *text);

/* Returns the bytes that json_text_new was given. The caller frees them. */
char *json_text_bytes(struct json_object *string);
