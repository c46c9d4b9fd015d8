/* A hash map from 64-bit keys to 32-bit ids. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NO_ID UINT32_MAX

struct id_map {
    struct id_map_slot *slots;
    size_t count, capacity;
};

/* Returns NO_ID for a key that is absent. */
uint32_t id_map_get(const struct id_map *map, uint64_t key);

/* Returns the key's id, having first stored `fresh` (not NO_ID) if the key was absent. */
uint32_t id_map_intern(struct id_map *map, uint64_t key, uint32_t fresh);

void id_map_free(struct id_map *map);

static inline uint64_t id_pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}
