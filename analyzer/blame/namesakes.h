/* Tells apart the functions that have one name, such as static ones of two files. */
#pragma once

#include "analyzer/model/functions.h"

/* Returns a text for each function: "a.c", "/src/net/util.c" or "main.rs:12" for one that has a
 * namesake defined elsewhere, and NULL for the rest. `names` is by function. The caller frees them
 * all. */
char **namesake_qualifiers(const struct function_index *index, char *const *names);
