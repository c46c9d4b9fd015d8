/* Keys for an id_map, made of text. With 64 bits, a million keys collide once in 30 million runs.
 */
#pragma once

#include <stdint.h>

/* Extends the hash by the text, which may be NULL (FNV-1a). */
static inline uint64_t text_hash(uint64_t hash, const char *text)
{
    const uint64_t prime = 0x100000001B3U;
    hash = (hash ^ 0xCBF29CE484222325U) * prime;
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * prime;
    return hash;
}
