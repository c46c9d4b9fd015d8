/* What the steps of a capture share. While the process is stopped, they only list its blocks and
 * copy the words that may be pointers. Those are looked up once it runs again. */
#pragma once

#include "analyzer/leaks/graph.h"
#include "analyzer/proc/mappings.h"
#include "analyzer/tracing/halt.h"
#include "process_layout.h"

enum {
    WORD = sizeof(uintptr_t),
    LARGEST_COOKIE_BYTES =
        128, /* `new T[n]` puts the count in a cookie as large as T's alignment. */
};

enum area_use {
    AREA_OWN,   /* massline's. */
    AREA_ARENA, /* The allocator's. */
    AREA_STACK,
    AREA_OTHER,
};

/* A range of addresses, within one mapping, that is of one use. */
struct area {
    struct address_range range;
    const struct mapping *mapping; /* NULL between mappings. */
    enum area_use use;
    uint32_t root_set; /* Of what lies outside blocks; NO_ID if that keeps nothing alive. */
};

/* Resident pages, side by side within one area. */
struct resident_run {
    struct address_range range;
    enum area_use use;
    bool is_file;
};

struct living_thread {
    pid_t id;
    uintptr_t thread_pointer;
    uintptr_t lowest_in_use; /* Of its stack. */
    ARRAY(uintptr_t) registers;
};

/* The end of a glibc chunk that is larger than its block's size implies. */
struct chunk_end {
    uint64_t block;
    uintptr_t address;
    bool is_free; /* The program does not use what lies between the block and here. */
};

/* Flags that a capture keeps beside each block's shape. */
enum {
    BLOCK_IS_UNPLACED = 64,      /* It starts at its address, or 16 bytes after that. */
    BLOCK_HAS_USUAL_CHUNK = 128, /* Its chunk is the one that glibc_chunk_for gives. */
};

/* A piece of a pool, before the block that it lies in has been looked up. */
struct listed_piece {
    uintptr_t start;
    struct piece piece;
};

struct capture {
    struct graph *graph;
    const char *allocator;
    uint64_t arena_size; /* 0 unless the allocator is glibc's. */
    bool clears_blocks;  /* The run was started with --leak-check. */
    struct remote remote;
    int pagemap;
    struct process_layout layout;
    struct halt halt;
    struct mappings mappings;

    ARRAY(struct living_thread) threads;
    ARRAY(struct area) areas;              /* In order. */
    struct address_range main_arena;       /* glibc's, among libc's variables. */
    ARRAY(struct address_range) top_heaps; /* For each arena of a thread's, the heap that grows. */
    ARRAY(uintptr_t) addresses;            /* By block. */
    ARRAY(struct chunk_end) chunk_ends;    /* In order. */
    ARRAY(struct address_range) ignored;   /* The blocks that --ignore-fn left out, in order. */
    ARRAY(uintptr_t) excused; /* Addresses in blocks that the program wants taken as reachable. */
    ARRAY(struct listed_piece) pieces;
    ARRAY(struct resident_run) resident; /* In order. */
    ARRAY(uint64_t) granted_sizes;       /* Size classes that are known to exist, in order. */
    bool ignores_mapped_tails;           /* What follows a mapped block counts as free. */
    struct edge_builder *edges;
    struct contents *contents;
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

/* The steps while the process is stopped, in this order. Each has a file of its name. */
void capture_threads(struct capture *capture);
void capture_areas(struct capture *capture);
void capture_excused(struct capture *capture);
void capture_live_blocks(struct capture *capture);
void capture_scan(struct capture *capture);

/* The first ignored block that ends after the address, or NULL. `from` is an index that the caller
 * keeps, starting at 0, so its addresses must not go down. */
const struct address_range *capture_next_ignored(const struct capture *capture, size_t *from,
                                                 uintptr_t address);

/* residency.c. The first needs the process stopped; it narrows `top_heaps` to what is free. */
void capture_arena_tops(struct capture *capture);
void capture_divide_resident(struct capture *capture);
