#include "analyzer/base/id_map.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

struct id_map_slot {
    uint64_t key;
    uint32_t id_plus_one; /* 0 in an empty slot. */
} __attribute__((packed));

static struct id_map_slot *find_slot(const struct id_map *map, uint64_t key)
{
    uint64_t hash = (key ^ key >> 29) * 0x9E3779B97F4A7C15U;
    for (size_t at = hash >> 32;; at++) {
        struct id_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->id_plus_one || slot->key == key)
            return slot;
    }
}

static void grow(struct id_map *map)
{
    struct id_map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = xcalloc(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].id_plus_one)
            *find_slot(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

uint32_t id_map_get(const struct id_map *map, uint64_t key)
{
    return map->count ? find_slot(map, key)->id_plus_one - 1 : NO_ID;
}

uint32_t id_map_intern(struct id_map *map, uint64_t key, uint32_t fresh)
{
    if (map->count * 4 >= map->capacity * 3)
        grow(map);
    struct id_map_slot *slot = find_slot(map, key);
    if (!slot->id_plus_one) {
        *slot = (struct id_map_slot){key, fresh + 1};
        map->count++;
    }
    return slot->id_plus_one - 1;
}

void id_map_free(struct id_map *map)
{
    free(map->slots);
    *map = (struct id_map){0};
}
