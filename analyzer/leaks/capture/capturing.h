/* What the steps of a capture share. They run in the order given here. */
#pragma once

#include "analyzer/leaks/graph.h"
#include "analyzer/proc/mappings.h"
#include "analyzer/tracing/halt.h"
#include "process_layout.h"

enum area_use {

    AREA_OWN,   /* massline's. */
    AREA_ARENA, /* The allocator's. */
    AREA_STACK,
    AREA_OTHER,
};

/* A stretch of addresses, within one mapping, that is of one use. */
struct area {
    struct address_range range;
    const struct mapping *mapping; /* NULL between mappings. */
    enum area_use use;
    uint32_t holder; /* Of what lies outside blocks; NO_ID if that keeps nothing alive. */
};

/* Resident pages, side by side within one area. */
struct resident_run {
    struct address_range range;
    enum area_use use;
    bool is_file;
};

struct capture {
    struct graph *graph;
    const char *allocator;
    uint64_t arena_size; /* 0 unless the allocator is glibc's. */
    bool was_forked;
    struct remote remote;
    struct process_layout layout;
    struct halt halt;
    struct mappings mappings;

    ARRAY(struct area) areas;              /* In order. */
    ARRAY(struct address_range) top_heaps; /* For each arena of a thread's, the heap that grows. */
    ARRAY(uintptr_t) addresses;            /* By block. */
    ARRAY(struct address_range) ignored;   /* The blocks that --ignore-fn left out, in order. */
    struct block_index *index;
    ARRAY(struct resident_run) resident; /* In order. */
    bool has_missed_pages;
};

/* Reads ahead, for one who goes through memory in small steps upwards. */
struct window {
    const struct capture *capture;
    struct address_range range;
    unsigned char *bytes;
};

/* NULL unless all of it lies in one readable mapping. The next call may take it away. */
const void *window_at(struct window *window, uintptr_t address, size_t size);

/* areas.c */
void capture_areas(struct capture *capture);

/* live_blocks.c */
void capture_blocks(struct capture *capture);

/* The first ignored block that ends after the address, or NULL. `from` is an index that the caller
 * keeps, starting at 0, so its addresses must not go down. */
const struct address_range *capture_next_ignored(const struct capture *capture, size_t *from,
                                                 uintptr_t address);

/* scan.c: fills in the pointers, and which pages are resident. */
void capture_pointers(struct capture *capture);

/* residency.c. The first needs the process stopped; it narrows `top_heaps` to what is free. */
void capture_arena_tops(struct capture *capture);
void capture_divide_resident(struct capture *capture);

/* What glibc's allocator sets aside for a request, from its header of 8 bytes on. */
static inline uint64_t glibc_chunk_for(uint64_t size)
{
    return size <= 24 ? 32 : (size + 23) & ~UINT64_C(15);
}
