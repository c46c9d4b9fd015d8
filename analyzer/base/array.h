/* Growable arrays. A zeroed one is empty. Running out of memory ends the command (xrealloc). */
#pragma once

#include <libiberty/libiberty.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Returns items, moved if need be, with room for at least `wanted` of them. */
static inline void *array_with_room(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return items;
    *capacity = wanted > *capacity * 2 ? wanted : *capacity * 2;
    return xrealloc(items, *capacity * item_size);
}

#define array_reserve(array, wanted)                                                               \
    ((array)->items = array_with_room((array)->items, &(array)->capacity, (wanted),                \
                                      sizeof(__typeof__(*(array)->items))))

/* The value must not read the array's own count or items. */
#define array_push(array, ...)                                                                     \
    (array_reserve(array, (array)->count + 1), (array)->items[(array)->count++] = (__VA_ARGS__))

#define array_free(array)                                                                          \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)
