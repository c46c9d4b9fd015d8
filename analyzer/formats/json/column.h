/* Bulk columns: a JSON string of comma-separated integers, one for each row. A large profile has
 * ten million of them, and json-c would take 72 bytes for each. */
#pragma once

#include <stdio.h>

#include "analyzer/formats/json/layout.h"

struct json_rows {
    void *items;
    size_t count, size;
};

/* Writes the string, quotes included. */
void json_column_write(const struct json_column *column, struct json_rows rows, FILE *stream);

/* `text` starts at the opening quote. False unless it holds one fitting integer for each row. */
bool json_column_read(const struct json_column *column, struct json_rows rows, const char *text);
