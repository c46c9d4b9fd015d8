/* Keys for an id_map, made of text. With 64 bits, a million keys collide once in 30 million runs.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"

static inline uint64_t number_hash(uint64_t hash, uint64_t number)
{
    hash = (hash ^ number ^ 0xCBF29CE484222325U) * 0x9E3779B97F4A7C15U;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U;
    return hash ^ hash >> 32;
}

/* A word at a time: templates have long names. */
static inline uint64_t bytes_hash(uint64_t hash, const char *text, size_t left)
{
    uint64_t word;
    hash = number_hash(hash, left << 32);
    for (; left >= sizeof word; left -= sizeof word, text += sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = number_hash(hash, word);
    }
    for (word = 0; left > 0; left--)
        word = word << 8 | (unsigned char)*text++;
    return number_hash(hash, word);
}

/* Extends the hash by the text, which may be NULL. */
static inline uint64_t text_hash(uint64_t hash, const char *text)
{
    return bytes_hash(hash, text, text ? strlen(text) : 0);
}

/* One copy of each text, so that equal texts have one pointer. A zeroed one is empty. */

struct text_set {
    struct id_map ids;
    ARRAY(char *) copies; /* NULL where one was removed. */
};

/* Returns the set's own copy, which lasts until it is removed. NULL gives NULL. */
const char *text_set_add(struct text_set *set, const char *text);

bool text_set_has(const struct text_set *set, const char *text);
void text_set_remove(struct text_set *set, const char *text);
void text_set_free(struct text_set *set);

/* Paths as compilers record them, which may spell one file in several ways. */

enum { WHOLE_PATH = INT_MAX };

/* Extends the hash by the path's last few names; "a/./b" and "a/c/../b" count as "a/b". The path
 * may be NULL. */
uint64_t path_hash(uint64_t hash, const char *path, int name_count);
