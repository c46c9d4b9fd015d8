#include "analyzer/base/text_set.h"

#include <string.h>

/* Returns where the text is or was, or else NO_ID and a key that is free. */
static uint32_t find(const struct text_set *set, const char *text, uint64_t *key)
{
    for (*key = text_hash(0, text);; ++*key) {
        uint32_t id = id_map_get(&set->ids, *key);
        if (id == NO_ID || !set->copies.items[id] || strcmp(set->copies.items[id], text) == 0)
            return id;
    }
}

const char *text_set_add(struct text_set *set, const char *text)
{
    if (!text)
        return NULL;
    uint64_t key;
    uint32_t id = find(set, text, &key);
    if (id == NO_ID) {
        id = id_map_intern(&set->ids, key, (uint32_t)set->copies.count);
        array_push(&set->copies, NULL);
    }
    if (!set->copies.items[id])
        set->copies.items[id] = xstrdup(text);
    return set->copies.items[id];
}

bool text_set_has(const struct text_set *set, const char *text)
{
    uint64_t key;
    uint32_t id = find(set, text, &key);
    return id != NO_ID && set->copies.items[id];
}

void text_set_remove(struct text_set *set, const char *text)
{
    uint64_t key;
    uint32_t id = find(set, text, &key);
    if (id == NO_ID)
        return;
    free(set->copies.items[id]);
    set->copies.items[id] = NULL;
}

void text_set_free(struct text_set *set)
{
    for (size_t i = 0; i < set->copies.count; i++)
        free(set->copies.items[i]);
    array_free(&set->copies);
    id_map_free(&set->ids);
}

uint32_t key_bytes(struct key_set *set, uint32_t prefix, const void *bytes, size_t size)
{
    uint32_t fresh = (uint32_t)set->parts.count;
    for (uint64_t hash = bytes_hash(prefix, bytes, size);; hash++) {
        uint32_t id = id_map_intern(&set->by_hash, hash, fresh);
        if (id == fresh)
            break;
        const struct key_part *part = &set->parts.items[id];
        if (part->prefix == prefix && part->size == size &&
            memcmp(set->bytes.items + part->start, bytes, size) == 0)
            return id + 1;
    }
    array_push(&set->parts, (struct key_part){prefix, set->bytes.count, size});
    array_reserve(&set->bytes, set->bytes.count + size + 1);
    memcpy(set->bytes.items + set->bytes.count, bytes, size);
    set->bytes.count += size;
    return fresh + 1;
}

uint32_t key_number(struct key_set *set, uint32_t prefix, uint64_t number)
{
    return key_bytes(set, prefix, &number, sizeof number);
}

uint32_t key_text(struct key_set *set, uint32_t prefix, const char *text)
{
    return key_bytes(set, prefix, text ? text : "", text ? strlen(text) : 0);
}

uint32_t key_path(struct key_set *set, uint32_t prefix, const char *path, int name_count)
{
    size_t skips = 0;
    for (size_t end = path ? strlen(path) : 0; end > 0 && name_count > 0;) {
        const char *slash = memrchr(path, '/', end);
        const char *name = slash ? slash + 1 : path;
        size_t length = (size_t)(path + end - name);
        end = slash ? (size_t)(slash - path) : 0;
        if (length == 0 || (length == 1 && *name == '.'))
            continue;
        if (length == 2 && memcmp(name, "..", 2) == 0) {
            skips++;
        } else if (skips > 0) {
            skips--;
        } else {
            prefix = key_bytes(set, prefix, name, length);
            name_count--;
        }
    }
    return prefix;
}

void key_set_free(struct key_set *set)
{
    id_map_free(&set->by_hash);
    array_free(&set->parts);
    array_free(&set->bytes);
}
