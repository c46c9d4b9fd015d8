#include "analyzer/leaks/capture/contents.h"

#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/leaks/capture/edges.h"

enum {
    SMALLEST_DUPLICATE_BYTES = 16, /* Sharing a block takes a pointer. */
    LOOK_AHEAD = 16,
    FORM_SHIFT = 56,
};

/* Of CPython's PyTypeObject, in words; and its flags. They are the same from 3.10 to 3.14. */
enum { PY_TYPE = 1, PY_NAME = 3, PY_FLAGS = 21, PY_TYPE_WORDS };
enum { PY_MANAGED_WEAKREF_OR_DICT = 3 << 3, PY_HAVE_GC = 1 << 14, PY_TYPE_SUBCLASS_BIT = 31 };
enum { PY_MOST_METACLASSES = 4, PY_NAME_BYTES = 120 };
enum { NOT_A_TYPE = NO_ID - 1 };

/* Three words that may be a container, before its pointer has been looked up. */
struct likely_fill {
    uint64_t address_and_form;
    uint32_t capacity, length;
};

struct contents {
    struct capture *capture;
    struct graph *graph;
    uintptr_t lowest, span; /* Of the blocks' addresses. */
    uint32_t next_block;    /* The first that may reach into the next batch. */
    uint64_t *hashes;       /* By block; 0 for one that holds only zeros. */
    ARRAY(struct likely_fill) fills;
    bool is_python;
    struct id_map tags;              /* By address. */
    ARRAY(unsigned char) tag_starts; /* By tag: the word at which a Python object starts. */
};

struct contents *contents_new(struct capture *capture)
{
    size_t count = capture->addresses.count, bytes = count * sizeof(uint64_t);
    struct contents *contents = xmalloc(sizeof *contents);
    *contents = (struct contents){capture, capture->graph,
                                  .hashes = prefer_huge_pages(xcalloc(1, bytes), bytes)};
    if (count > 0) {
        contents->lowest = capture->addresses.items[0];
        contents->span =
            capture->addresses.items[count - 1] + (1 << GRANULE_BITS) - contents->lowest;
    }
    for (size_t i = 0; i < capture->mappings.files.count; i++)
        contents->is_python |=
            strstr(capture->mappings.files.items[i].first->name, "python") != NULL;
    return contents;
}

void contents_free(struct contents *contents)
{
    if (!contents)
        return;
    free(contents->hashes);
    array_free(&contents->fills);
    array_free(&contents->tag_starts);
    id_map_free(&contents->tags);
    free(contents);
}

static uint32_t add_tag(struct contents *contents, struct tag tag, unsigned char start)
{
    array_push(&contents->graph->tags, tag);
    array_push(&contents->tag_starts, start);
    return (uint32_t)contents->graph->tags.count - 1;
}

void contents_note_vtable(struct contents *contents, uint32_t block, uintptr_t vtable)
{
    uint32_t tag = id_map_get(&contents->tags, vtable);
    if (tag == NO_ID)
        tag = id_map_intern(&contents->tags, vtable,
                            add_tag(contents, (struct tag){.vtable = vtable}, UCHAR_MAX));
    if (tag != NOT_A_TYPE)
        array_push(&contents->graph->tagged_blocks, (struct tagged_block){block, tag});
}

/* A type's type is a metaclass, and the chain of those ends at `type`, which is its own. */
static bool is_python_metaclass(const struct remote *remote, uintptr_t address)
{
    for (int step = 0; step < PY_MOST_METACLASSES && address && address % WORD == 0; step++) {
        uintptr_t words[PY_TYPE_WORDS] = {0};
        remote_read(remote, address, words, sizeof words);
        if (!(words[PY_FLAGS] >> PY_TYPE_SUBCLASS_BIT & 1))
            return false;
        if (words[PY_TYPE] == address) {
            char name[sizeof "type"] = "";
            remote_read(remote, words[PY_NAME], name, sizeof name);
            return memcmp(name, "type", sizeof name) == 0;
        }
        address = words[PY_TYPE];
    }
    return false;
}

static uint32_t read_python_type(struct contents *contents, uintptr_t address)
{
    const struct remote *remote = &contents->capture->remote;
    uintptr_t words[PY_TYPE_WORDS] = {0};
    char name[PY_NAME_BYTES + 1] = "";
    remote_read(remote, address, words, sizeof words);
    if (!is_python_metaclass(remote, words[PY_TYPE]))
        return NOT_A_TYPE;
    remote_read(remote, words[PY_NAME], name, PY_NAME_BYTES);
    /* The collector's two words come before an object, and before those two more of its own. */
    int start = (words[PY_FLAGS] & PY_HAVE_GC ? 2 : 0) +
                (words[PY_FLAGS] & PY_MANAGED_WEAKREF_OR_DICT ? 2 : 0);
    return *name ? add_tag(contents, (struct tag){.name = graph_add_text(contents->graph, name)},
                           (unsigned char)start)
                 : NOT_A_TYPE;
}

/* An object starts with a count of references, whose top may hold flags, and its type. */
static void note_python_object(struct contents *contents, uint32_t block, const uintptr_t *words,
                               size_t count)
{
    for (size_t start = 0; start <= 4 && start + PY_TYPE < count; start += 2) {
        uintptr_t references = words[start], type = words[start + PY_TYPE];
        if (!(uint32_t)references || (uint16_t)(references >> 32) || type % WORD || type >> 56 ||
            !mapping_at(&contents->capture->mappings, type))
            continue;
        uint32_t tag = id_map_get(&contents->tags, type);
        if (tag == NO_ID)
            tag = id_map_intern(&contents->tags, type, read_python_type(contents, type));
        if (tag != NOT_A_TYPE && contents->tag_starts.items[tag] == start) {
            array_push(&contents->graph->tagged_blocks, (struct tagged_block){block, tag});
            return;
        }
    }
}

/* Terms are summed, and a zero adds nothing, so pages that were never written need not be read. */
static inline uint64_t hash_term(uint64_t word, uint64_t index)
{
    word *= 0x9E3779B97F4A7C15U;
    word = (word ^ word >> 32) * ((2 * index + 1) * 0xD6E8FEB86659FD93U);
    return word ^ word >> 29;
}

static void read_blocks(struct contents *contents, struct address_range range,
                        const uintptr_t *words, uint32_t placed)
{
    const uintptr_t *starts = contents->capture->addresses.items;
    for (uint32_t block = contents->next_block; block < placed && starts[block] < range.end;
         block++) {
        uintptr_t start = starts[block], size = graph_size(contents->graph, block);
        contents->next_block = block;
        if (size < SMALLEST_DUPLICATE_BYTES || start + size <= range.start || start % WORD)
            continue;
        uintptr_t from = start > range.start ? start : range.start;
        uintptr_t bytes = (start + size < range.end ? start + size : range.end) - from;
        const uintptr_t *own = words + (from - range.start) / WORD;
        uint64_t hash = 0, first = (from - start) / WORD, count = bytes / WORD;
        for (size_t i = 0; i < count; i++)
            hash += hash_term(own[i], first + i);
        if (bytes % WORD)
            hash += hash_term(own[count] << (WORD - bytes % WORD) * CHAR_BIT, first + count);
        contents->hashes[block] += hash;
        if (contents->is_python && from == start)
            note_python_object(contents, block, own, count);
    }
}

static inline void note_fill(struct contents *contents, enum fill_form form, uintptr_t address,
                             uint64_t capacity, uint64_t length)
{
    if (length <= capacity && capacity - 1 < UINT32_MAX - 2)
        array_push(&contents->fills, (struct likely_fill){address | (uint64_t)form << FORM_SHIFT,
                                                          (uint32_t)capacity, (uint32_t)length});
}

/* Each library keeps a pointer, a length and a capacity side by side, in an order of its own. */
static void find_containers(struct contents *contents, const uintptr_t *words, size_t count)
{
    const uintptr_t lowest = contents->lowest, span = contents->span;
    for (size_t i = 0; i < count; i++) {
        uintptr_t address = words[i];
        if (address - lowest >= span)
            continue;
        if (i + 2 < count) {
            note_fill(contents, FILL_OF_VECTOR, address, words[i + 2] - address,
                      words[i + 1] - address);
            note_fill(contents, FILL_OF_STRING, address, words[i + 2] + 1, words[i + 1] + 1);
            note_fill(contents, FILL_OF_RUST, address, words[i + 1], words[i + 2]);
        }
        if (i >= 2 && words[i - 2] & 1) /* libc++ marks a string that is not held in place. */
            note_fill(contents, FILL_OF_STRING, address, words[i - 2] - 1, words[i - 1] + 1);
        if (i >= 1 && i + 1 < count)
            note_fill(contents, FILL_OF_RUST, address, words[i - 1], words[i + 1]);
    }
}

void contents_read(struct contents *contents, struct address_range range, const uintptr_t *words,
                   uint32_t placed)
{
    read_blocks(contents, range, words, placed);
    find_containers(contents, words, (range.end - range.start) / WORD);
}

static void resolve_fills(struct contents *contents)
{
    for (size_t i = 0; i < contents->fills.count; i++) {
        struct likely_fill likely = contents->fills.items[i];
        enum fill_form form = (enum fill_form)(likely.address_and_form >> FORM_SHIFT);
        struct pointer pointer;
        if (!edges_find_block(contents->capture->edges,
                              likely.address_and_form % (UINT64_C(1) << FORM_SHIFT), &pointer) ||
            pointer.offset)
            continue;
        uint64_t size = graph_size(contents->graph, pointer.block);
        uint32_t element = (uint32_t)(size / likely.capacity);
        if (size < UINT32_MAX && size == (uint64_t)element * likely.capacity &&
            (element == 1 || form == FILL_OF_RUST))
            array_push(&contents->graph->fills,
                       (struct fill){pointer.block, form, element, likely.length * element});
    }
}

/* Most blocks are like no other. Two bits for each hash sift those out, and keep the map small. */
static void find_duplicates(struct contents *contents)
{
    struct graph *graph = contents->graph;
    uint64_t *hashes = contents->hashes;
    size_t count = graph->sizes.count, slots = 64;
    while (slots < 8 * count)
        slots *= 2;
    unsigned char *sieve = prefer_huge_pages(xcalloc(slots / 4, 1), slots / 4);
    for (uint32_t block = 0; block < count; block++)
        hashes[block] = hashes[block] ? number_hash(hashes[block], graph_size(graph, block)) : 0;
    for (size_t block = 0; block < count; block++) {
        if (block + LOOK_AHEAD < count)
            __builtin_prefetch(&sieve[(hashes[block + LOOK_AHEAD] & (slots - 1)) / 4]);
        size_t slot = hashes[block] & (slots - 1);
        unsigned once = 1U << slot % 4 * 2;
        sieve[slot / 4] |= (unsigned char)(once | (sieve[slot / 4] & once) << 1);
    }
    struct id_map firsts = {0};
    for (uint32_t block = 0; block < count; block++) {
        if (block + LOOK_AHEAD < count)
            __builtin_prefetch(&sieve[(hashes[block + LOOK_AHEAD] & (slots - 1)) / 4]);
        size_t slot = hashes[block] & (slots - 1);
        if (hashes[block] && sieve[slot / 4] >> slot % 4 * 2 & 2 &&
            id_map_intern(&firsts, hashes[block], block) != block)
            graph->shapes.items[block] |= SHAPE_DUPLICATE;
    }
    id_map_free(&firsts);
    free(sieve);
}

void contents_finish(struct contents *contents)
{
    resolve_fills(contents);
    find_duplicates(contents);
}
