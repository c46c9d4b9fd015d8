#include "analyzer/formats/json_text.h"

#include <libiberty/libiberty.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* U+EF80 to U+EFFF. */
static bool stands_for_byte(const unsigned char *at)
{
    return at[0] == 0xEE && (at[1] & 0xFE) == 0xBE && (at[2] & 0xC0) == 0x80;
}

/* Returns 0 unless a well-formed character starts here. mbrlen would depend on the locale, and
 * accepts code points past U+10FFFF. */
static size_t character_length(const unsigned char *at)
{
    if (at[0] < 0x80)
        return 1;
    unsigned lowest = at[0] == 0xE0 ? 0xA0 : at[0] == 0xF0 ? 0x90 : 0x80;
    unsigned highest = at[0] == 0xED ? 0x9F : at[0] == 0xF4 ? 0x8F : 0xBF;
    if (at[0] < 0xC2 || at[0] > 0xF4 || at[1] < lowest || at[1] > highest)
        return 0;
    size_t length = at[0] >= 0xF0 ? 4 : at[0] >= 0xE0 ? 3 : 2;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

struct json_object *json_text_new(const char *text)
{
    if (!text)
        return NULL;
    const char *past_ascii = text;
    while ((signed char)*past_ascii > 0)
        past_ascii++;
    if (!*past_ascii)
        return json_object_new_string_len(text, (int)(past_ascii - text));
    unsigned char *valid = xmalloc(3 * strlen(text) + 1);
    unsigned char *out = valid;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = stands_for_byte(at) ? 0 : character_length(at);
        if (length == 0) {
            *out++ = 0xEE;
            *out++ = 0xBC | *at >> 6;
            *out++ = 0x80 | (*at++ & 0x3F);
        }
        for (; length > 0; length--)
            *out++ = *at++;
    }
    struct json_object *string = json_object_new_string_len((char *)valid, (int)(out - valid));
    free(valid);
    return string;
}

char *json_text_bytes(struct json_object *string)
{
    char *text = xstrdup(json_object_get_string(string));
    unsigned char *out = (unsigned char *)text;
    for (const unsigned char *at = out; *at;) {
        if (stands_for_byte(at)) {
            *out++ = (at[1] & 0x03) << 6 | (at[2] & 0x3F);
            at += 3;
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
    return text;
}
