/* What an inspection reads in the target's own memory, from another process, while all its threads
 * are stopped. A recording's header has the address of the one struct process_layout. */
#pragma once

#include "address_range.h"
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The library's helper at exit: massline inspect-at-exit RECORDING [answer]
 * With the last word it keeps nothing, and tells by its status whether blocks are lost. */
#define INSPECT_AT_EXIT_COMMAND "inspect-at-exit"
#define INSPECT_AND_ANSWER "answer"
enum { INSPECTION_FOUND_LEAKS = 3 };

/* The block table; see preload/count/blocks.h and radix.h. */
enum {
    LEAF_BITS = 9,
    BRANCH_BITS = 16,
    LEAF_SLOTS = 1 << LEAF_BITS,
    BRANCH_LEAVES = 1 << BRANCH_BITS,
    LEAVES_PER_PAGE = 512,
    MAX_PLANES = 4,
    GRANULE_BITS = 5,
};

struct branch {
    _Atomic(char *) leaves[BRANCH_LEAVES];
    /* A branch is nearly empty, and a visit touches only the pages that are in use. */
    _Atomic bool used_pages[BRANCH_LEAVES / LEAVES_PER_PAGE];
    struct branch *older;
    uintptr_t start; /* The address of its first slot. */
};

/* A slot is the row above the size. With row 0 it is empty, or else says to look elsewhere. */
enum {
    SLOT_SIZE_BITS = 12,
    LARGE_BLOCK_BYTES = 1 << SLOT_SIZE_BITS,
    SLOT_ROWS = 1 << (32 - SLOT_SIZE_BITS),
    SLOT_ELSEWHERE = 1,
};

/* The row of either kind of entry is below ROW_FLAGS, and these lie above it. */
#define ROW_FLAGS (UINT32_C(1) << 30)
#define ROW_HAS_IGNORED_BYTES ROW_FLAGS /* With row 0, --ignore-fn leaves out the whole block. */
#define ROW_IS_WATCHED (UINT32_C(1) << 31)

struct wide_entry {
    uint32_t row, size;
};

/* No two large blocks start in one granule. */
struct large_entry {
    uint32_t row;
    uint16_t offset, size_high;
    uint32_t size_low;
};

enum { NEAR_GROUPS = 1 << 14 };

/* Finds nodes or rows. For each group of ids, where item 0 would lie; 0 for a group that is not in
 * use. Entries are set under the lock, before any of their ids is given out. */
struct directory {
    uintptr_t near[NEAR_GROUPS];
    uintptr_t *far; /* Mapped only by the few programs that need it. */
    uint32_t last_group;
};

enum { RANGES_PER_LIST = 255, MAX_KEPT_REGISTERS = 12 };

struct range_list {
    struct range_list *older;
    size_t count;
    struct address_range ranges[RANGES_PER_LIST];
};

/* In order of address. */
struct range_set {
    size_t count, capacity;
    struct address_range *ranges;
};

enum piece_kind { NO_PIECE, PIECE_IN_BLOCK, PIECE_IN_PIECE, PIECE_ELSEWHERE };

/* The start of a struct pool_range; see preload/pools/range_tree.h. */
struct pool_piece {
    struct pool_piece *older; /* All that were ever made are on this list. */
    uintptr_t start;
    uint64_t size, carved_bytes; /* To the pieces inside it. */
    uint32_t row;
    uint8_t kind;
    uint8_t slack; /* A block may truly start this much later. */
};

/* What the program has named through LeakSanitizer's interface. */
struct excuse {
    struct excuse *older; /* All that were ever made are on this list. */
    struct address_range
        range;     /* A root region; or, with no end, an address in an ignored block. */
    uint64_t uses; /* 0 once it no longer holds. */
};

/* The thread that is ending the process, as it was when it called exit. It cannot be traced, since
 * it waits for the command. */
struct ending_thread {
    int32_t tid; /* 0 while there is none. */
    uintptr_t thread_pointer, stack_pointer, registers[MAX_KEPT_REGISTERS];
};

enum parking_state { THREAD_IS_TO_BE_ASKED, THREAD_IS_ASKED, THREAD_IS_PARKED, THREAD_IS_GONE };

/* Another thread, which the exit holds in a signal handler, as it was before that signal. */
struct parked_thread {
    int32_t tid;
    _Atomic int32_t state;
    uintptr_t stack_pointer;
    struct address_range registers, vectors; /* Where the kernel has saved them. */
    bool is_in_wrapper;                      /* In one of libc's, of a system call. */
};

struct parked_threads {
    struct parked_thread *threads;
    size_t count;
};

/* Where glibc keeps its threads' descriptors, as it tells debuggers. All 0 if it does not. */
struct thread_descriptors {
    uintptr_t on_own_stacks, on_programs_stacks; /* The heads of two lists. */
    uint32_t size, list_offset, flags_offset;
};

/* Under --leak-check, a bitmap has the usable sizes that the allocator has granted so far, since
 * its size classes change from one version to the next. A bit stands for 8 bytes, and later for a
 * page.
 */
enum { FINE_SIZE_BITS = 1 << 12, SIZE_BITS = 1 << 16 };

static inline uint64_t bit_of_size(uint64_t size)
{
    return size <= 8 * (FINE_SIZE_BITS - 1) ? (size + 7) / 8 : FINE_SIZE_BITS + (size - 1) / 4096;
}

static inline uint64_t size_of_bit(uint64_t bit)
{
    return bit < FINE_SIZE_BITS ? 8 * bit : (bit - FINE_SIZE_BITS + 1) * 4096;
}

/* A block that was aligned or resized may be granted more than its size class. Under --leak-check,
 * a hash table has those of other allocators than glibc's. An entry outlives its block, so it holds
 * only for one of the same address and size. */
struct large_grant {
    uintptr_t address;
    uint32_t low_bits_of_size, extra_bytes;
};

enum { LARGE_GRANT_BITS = 18, LARGE_GRANTS = 1 << LARGE_GRANT_BITS };

/* The gate (preload/process/threads.h) opens by itself, in case whoever closed it is killed. */
enum { LONGEST_GATE_NS = 500000000 };

/* Each uintptr_t is the address of a variable of the type named. */
struct process_layout {
    uint64_t start_ns; /* The header's, which shows that this is the right process. */
    uintptr_t slots, wide_entries, large_entries; /* struct branch *, the newest */
    uintptr_t close_entries; /* The same; wide entries in planes, for a library's own allocator. */
    uint32_t planes;
    uint32_t first_own_thread; /* Those with lower numbers ran before the fork. */
    uintptr_t parked_threads;  /* struct parked_threads */
    uintptr_t rows;            /* struct directory */
    uintptr_t own_memory;      /* struct range_list * */
    uintptr_t allocators_mappings, programs_break; /* struct range_set */
    uintptr_t pieces;                              /* struct pool_piece *, the newest */
    uintptr_t excuses;                             /* struct excuse *, the newest */
    uintptr_t environment; /* char **, which may lead into massline's memory */
    struct address_range own_library, bootstrap_arena, libc;
    /* From the thread pointer to the pointer to its thread state; from there to the hook under way.
     */
    intptr_t state_offset, busy_offset;
    intptr_t generation_offset; /* A thread whose generation is wrong goes to the gate. */
    uintptr_t gate_until_ns;    /* uint64_t */
    struct thread_descriptors descriptors;
    uintptr_t granted_sizes; /* uint64_t[SIZE_BITS / 64] */
    uintptr_t large_grants;  /* struct large_grant *, to LARGE_GRANTS of them; or NULL */
    struct ending_thread ending;
};
