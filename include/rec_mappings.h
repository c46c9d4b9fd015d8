/* The part of a recording that tells of the program's mappings, and of which pages were in memory.
 *
 * Its items lie in chunks of the kind REC_CHUNK_MAPPINGS, on two lists that run from the newest to
 * the oldest. An item's id is its offset divided by 8, so ids fall along a list. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* No two blocks of this size start in one aligned stretch of it. Smaller ones have no range. */
enum { REC_RANGED_BLOCK_SHIFT = 16, REC_RANGED_BLOCK_BYTES = 1 << REC_RANGED_BLOCK_SHIFT };

enum rec_range_kind {
    REC_RANGE_BLOCK = 1,
    REC_RANGE_PRIVATE, /* These three are the program's own mappings. */
    REC_RANGE_SHARED,
    REC_RANGE_FILE,
    REC_RANGE_ALLOCATORS, /* Mapped for the heap, so blocks lie inside it. */
};

/* Who asked for a range. `node` is as a row has it, and so may hold a grain. */
union rec_origin {
    struct {
        uint32_t node, thread : 24, kind : 8;
    };
    uint64_t bits;
};

/* The target and another process can each take a reading while a third one stands. */
enum { REC_READINGS = 3 };

/* From this many ranges on, the kernel takes milliseconds just to list the mappings. */
enum { REC_MANY_RANGES = 4096 };

/* What one reading found in a range. It stays when the range is released, or its item is reused. */
struct rec_share {
    union rec_origin origin; /* 0 if there was no range then. */
    uint64_t size, resident, swapped, writable;
};

/* A live mapping or large block. By the owner, but for the shares. */
struct rec_range {
    uint32_t older;
    uint32_t next_unused;
    _Atomic uint64_t size; /* 0 while there is none. Written last. */
    _Atomic uint64_t start, origin;
    struct rec_share shares[REC_READINGS]; /* By whoever has claimed that reading. */
};

/* How far the bytes that one origin had mapped moved while an epoch was open. By the owner. */
struct rec_mapped_change {
    uint32_t older, epoch;
    union rec_origin origin;
    _Atomic int64_t bytes;
};

/* Resident memory that lies in no block and in none of the program's mappings. */
enum rec_part {
    REC_PART_ALLOCATOR, /* Small blocks included. */
    REC_PART_STACKS,
    REC_PART_STATIC,
    REC_PART_FILES,
    REC_PART_SHARED,
    REC_PARTS
};

/* One look at all of the process's pages. By whoever has claimed it. */
struct rec_reading {
    _Atomic uint64_t claimed_ns; /* 0 while it is free, and REC_READING_STANDS once it is done. */
    uint64_t time_ns;
    uint64_t rss, swap, address_space; /* The kernel's figures, less massline's share. */
    int64_t live_bytes;
    uint64_t parts[REC_PARTS];
    uint64_t own_mapped; /* Resident in private and shared mappings that it did not inherit. */
    uint32_t epoch;      /* Closed for this reading, which makes the rows tell of small blocks. */
    uint32_t is_blurred; /* RSS rose meanwhile. `rss` is a level that it passed. */
};

#define REC_READING_STANDS UINT64_MAX

/* Readings are rationed by the processor time that they take. See common/residency.h. */
enum rec_budget { REC_BUDGET_RISING, REC_BUDGET_SETTLED, REC_BUDGET_LAST_CHANCE, REC_BUDGETS };

struct rec_mappings {
    /* By the owner. */
    _Atomic uint32_t newest_range, range_count, newest_change;
    _Atomic uint32_t are_followed; /* 0 where the calls are not hooked, or are the heap. */
    _Atomic uint64_t peak_bytes;
    _Atomic uint64_t added_bytes; /* The most that it has had mapped for writing by itself. */

    /* By residency_read, in whichever process. */
    _Atomic uint32_t fullest; /* The index of the reading that stands, plus one; or 0. */
    _Atomic uint64_t spent_ns[REC_BUDGETS];
    _Atomic uint64_t owners_ns; /* The part of those that the owner has spent itself. */
    _Atomic uint64_t last_rss,
        tried_rss; /* At the last look, and at the last reading, kept or not. */
    struct rec_reading readings[REC_READINGS];
};
