/* One copy of each text, so that equal texts have one pointer. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"

struct text_set {
    struct id_map ids;
    ARRAY(char *) copies; /* NULL where one was removed. */
};

/* Returns the set's own copy, which lasts until it is removed. NULL gives NULL. */
const char *text_set_add(struct text_set *set, const char *text);

bool text_set_has(const struct text_set *set, const char *text);
void text_set_remove(struct text_set *set, const char *text);
void text_set_free(struct text_set *set);
