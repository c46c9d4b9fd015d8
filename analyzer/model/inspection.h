/* What one inspection of the heap found, by site. It holds none of the program's data. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analyzer/base/array.h"

/* As memcheck defines them. */
enum leak_kind {
    LEAK_DEFINITE, /* No pointer leads to the block. */
    LEAK_INDIRECT, /* Only those in lost blocks do. */
    LEAK_POSSIBLE, /* Every chain from a root has a pointer into the middle of a block. */
    LEAK_REACHABLE,
    LEAK_SUPPRESSED, /* In totals only: a finding keeps its own leak kind beside its rule. */
    LEAK_KINDS
};

struct amount {
    int64_t bytes, blocks;
};

struct finding {
    uint32_t site;
    enum leak_kind leak_kind;
    /* For reachable blocks, their path node. For lost ones, the site of the lost block that points
     * to them.
     */
    uint32_t link;
    uint32_t rule; /* The suppression that hides them, or NO_ID. */
    struct amount amount;
};

/* In the order in which they are given the blocks that several reach. */
enum root_kind { ROOT_GLOBAL, ROOT_THREAD_LOCAL, ROOT_STACK, ROOT_MAPPING, ROOT_KINDS };

struct root {
    enum root_kind kind;
    const char *name;
    const char *file; /* A variable's source file or, with no line, its module; else NULL. */
    int64_t line;
    int64_t sole_bytes; /* What no other root reaches, and so would be lost without it. */
};

/* The blocks of one type that one function allocated, on a shortest path from a root. A path that
 * comes back to a function goes on from that function's path node, so a list or a tree is one path
 * node. */
struct path_node {
    uint32_t parent; /* A lower id, or NO_ID for the root itself. */
    uint32_t root;
    uint32_t site;  /* One of its blocks', which names it; NO_ID for the root itself. */
    uint32_t skips; /* 1 if path nodes were left out before it. */
};

/* A site's live blocks in one of the profile's buckets of size. */
struct live_size {
    uint32_t site, bucket;
    struct amount amount;
};

/* Free space on resident pages, shared out among the live blocks on each. */
struct pin {
    uint32_t site;
    int64_t bytes;
};

/* Bytes of a site's blocks that the program could do without. The two may overlap. */
struct waste {
    uint32_t site;
    int64_t unused_bytes;    /* The capacity of vectors and strings that are far from full. */
    int64_t duplicate_bytes; /* Of blocks whose contents another block has too. */
};

/* A field that points from the blocks of a path node's parent to its own: "session.reply". */
struct path_field {
    uint32_t path_node;
    const char *name;
};

/* They add up to RSS, without massline's share. */
enum resident_part {
    RESIDENT_LIVE,
    RESIDENT_ROUNDING,
    RESIDENT_FREE_PAGES, /* Under glibc, what malloc_trim would return. */
    RESIDENT_ARENA_TOPS, /* Free pages that it would not. */
    RESIDENT_PINNED,
    RESIDENT_MAPPINGS,
    RESIDENT_STACKS,
    RESIDENT_FILES,
    RESIDENT_PARTS
};

struct inspection {
    int64_t pause_ns;
    int64_t resident[RESIDENT_PARTS];
    ARRAY(struct finding) findings;
    ARRAY(struct root) roots;
    ARRAY(struct path_node) path_nodes;
    ARRAY(struct live_size) sizes;
    ARRAY(struct pin) pins;
    ARRAY(struct waste) wastes;
    ARRAY(struct path_field) path_fields; /* In the order of their path nodes. */
    ARRAY(const char *) rules;            /* The names of the suppressions. */
};

/* The code of the warning that one was asked for, but could not be trusted. */
#define NO_LEAK_VERDICT "no_leak_verdict"

/* As JSON spells them. */
extern const char *const leak_kind_names[LEAK_KINDS];

void inspection_free(struct inspection *inspection);

static inline void amount_add(struct amount *sum, struct amount more)
{
    sum->bytes += more.bytes;
    sum->blocks += more.blocks;
}

static inline bool leak_kind_is_lost(enum leak_kind leak_kind)
{
    return leak_kind == LEAK_DEFINITE || leak_kind == LEAK_INDIRECT;
}

enum leak_kind finding_leak_kind(const struct finding *finding);
struct amount inspection_total(const struct inspection *inspection, enum leak_kind leak_kind);
struct amount inspection_lost(const struct inspection *inspection);
struct amount inspection_hidden_by(const struct inspection *inspection, uint32_t rule);
int64_t inspection_resident_bytes(const struct inspection *inspection);

/* For one that was read from a file: true if its ids exist, and its sums stay below `limit`. */
bool inspection_is_sound(const struct inspection *inspection, size_t site_count, int64_t limit);
