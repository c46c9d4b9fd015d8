/* What is known of the allocators' own layouts: where a block truly starts, how much of the memory
 * after it is the program's to use, and which memory is free. */
#pragma once

#include "analyzer/leaks/capture/capturing.h"

enum { GRANULE_BYTES = 1 << GRANULE_BITS, CHUNK_HEADER_BYTES = 16, CHUNK_FLAGS = 7 };

/* What glibc's allocator sets aside for a request, from its header of 8 bytes on. */
static inline uint64_t glibc_chunk_for(uint64_t size)
{
    return size <= 24 ? 32 : (size + 23) & ~UINT64_C(15);
}

/* The start of glibc's heap_info. An arena itself follows that in its first heap. */
struct heap_header {
    uintptr_t arena, previous;
    uint64_t size, writable_size;
};

/* Goes through glibc's chunks in order of address. Free `window.bytes` afterwards. */
struct chunk_walk {
    struct window window;
    struct address_range at_hand; /* Memory that the caller has already read, into `words`. */
    const uintptr_t *words;
    uintptr_t next_block; /* Where the block in the chunk after the last one would start. */
    size_t area;
};

static inline uintptr_t chunk_walk_word(struct chunk_walk *walk, uintptr_t address)
{
    if (range_holds(walk->at_hand, address))
        return walk->words[(address - walk->at_hand.start) / WORD];
    const uintptr_t *word = window_at(&walk->window, address, WORD);
    return word ? *word : 0;
}

/* The start of the block that the table has in this granule. */
uintptr_t chunk_walk_find(struct chunk_walk *walk, uintptr_t granule, uint64_t size);

/* Corrects the block's address if it is unplaced, and notes where its chunk ends. */
void chunk_walk_place_slowly(struct chunk_walk *walk, struct capture *capture, uint32_t block);

static inline void chunk_walk_place(struct chunk_walk *walk, struct capture *capture,
                                    uint32_t block)
{
    uintptr_t *address = &capture->addresses.items[block], next = walk->next_block;
    unsigned char *flags = &capture->graph->shapes.items[block];
    uint64_t usual = glibc_chunk_for(graph_size(capture->graph, block));
    if (*flags & BLOCK_IS_UNPLACED && next - *address < GRANULE_BYTES &&
        (chunk_walk_word(walk, next - WORD) & ~(uint64_t)CHUNK_FLAGS) == usual) {
        *address = next;
        *flags = BLOCK_HAS_USUAL_CHUNK;
        walk->next_block = next + usual;
    } else {
        chunk_walk_place_slowly(walk, capture, block);
    }
}

/* What an address after the end of a placed block is to that block. */
enum slack {
    SLACK_NONE,
    SLACK_USABLE, /* malloc_usable_size grants it. */
    SLACK_LIKELY, /* The same, going by the allocator's size classes. */
    SLACK_FREE,
};

enum slack slack_at(const struct capture *capture, uint32_t block, uintptr_t address);

/* The size class that an allocator other than glibc's most likely gives a request. */
uint64_t size_class(const struct capture *capture, uint64_t size);

/* Sets `main_arena`, `granted_sizes` and `ignores_mapped_tails`. */
void examine_allocator(struct capture *capture);

/* Zeroes the free slots of the pymalloc pools that start in this copy of a range. */
void clear_free_python_slots(struct address_range range, uintptr_t *words);
