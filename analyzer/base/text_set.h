/* Sets of texts, and exact keys made of texts. A zeroed set is empty. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "analyzer/base/array.h"
#include "analyzer/base/id_map.h"

/* One copy of each text, so that equal texts have one pointer. */
struct text_set {
    struct id_map ids;
    ARRAY(char *) copies; /* NULL where one was removed. */
};

/* Returns the set's own copy, which lasts until it is removed. NULL gives NULL. */
const char *text_set_add(struct text_set *set, const char *text);

bool text_set_has(const struct text_set *set, const char *text);
void text_set_remove(struct text_set *set, const char *text);
void text_set_free(struct text_set *set);

struct key_part {
    uint32_t prefix;
    size_t start, size; /* In `bytes`. */
};

/* Numbers sequences of texts and numbers from 1 on, so that two get the same key exactly if they
 * are equal. Each function extends the sequence whose key is `prefix`, which is 0 for the empty
 * one. */
struct key_set {
    struct id_map by_hash;
    ARRAY(struct key_part) parts; /* By key, less one. */
    ARRAY(char) bytes;
};

uint32_t key_bytes(struct key_set *set, uint32_t prefix, const void *bytes, size_t size);
uint32_t key_number(struct key_set *set, uint32_t prefix, uint64_t number);

/* NULL counts as the empty text. */
uint32_t key_text(struct key_set *set, uint32_t prefix, const char *text);

enum { WHOLE_PATH = INT_MAX };

/* Extends the sequence by the last few names of a path, which may be NULL. Compilers spell one file
 * in several ways, so "a/./b" and "a/c/../b" count as "a/b". */
uint32_t key_path(struct key_set *set, uint32_t prefix, const char *path, int name_count);

void key_set_free(struct key_set *set);

/* Hashes, for where two inputs may share a value. Use a key_set to test for equality. */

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
