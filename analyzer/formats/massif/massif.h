/* What a Massif file says, line for line. The reader keeps this beside the model that it derives,
 * so that printing and rewriting lose nothing. For any other profile it is built on demand. */
#pragma once

#include <stdio.h>

#include "analyzer/formats/input.h"
#include "analyzer/model/profile.h"

/* Trees are stored in pre-order. A child is a caller of its parent. */
struct massif_node {
    int64_t bytes;
    const char *label; /* All that follows the bytes, the separating space included. */
    uint32_t child_count;
    uint32_t depth; /* 0 for the root. */
};

struct massif_tree {
    const struct massif_node *nodes;
    size_t count;
};

/* The numeric lines that open a snapshot, in their order. */
enum massif_field {
    MASSIF_NUMBER,
    MASSIF_TIME,
    MASSIF_HEAP,
    MASSIF_EXTRA,
    MASSIF_STACKS,
    MASSIF_FIELD_COUNT
};

enum massif_tree_kind { MASSIF_EMPTY, MASSIF_DETAILED, MASSIF_PEAK, MASSIF_TREE_KINDS };

extern const char *const massif_field_keys[MASSIF_FIELD_COUNT];
extern const char *const massif_tree_words[MASSIF_TREE_KINDS];
extern const char *const massif_time_units[TIME_INSTRUCTIONS + 1];

#define MASSIF_HEAP_ROOT " (heap allocation functions) malloc/new/new[], --alloc-fns, etc."
#define MASSIF_PAGES_ROOT " (page allocation syscalls) mmap/mremap/brk, --alloc-fns, etc."
#define MASSIF_PEAK_WITHOUT_TREE "peak_without_tree" /* A warning's code. */
#define MASSIF_REGION_PLACE "named region"           /* Stands where code has its file and line. */

struct massif_snapshot {
    const char *texts[MASSIF_FIELD_COUNT]; /* As spelled. */
    int64_t values[MASSIF_FIELD_COUNT];    /* All but the time. */
    double time;                           /* Other producers write fractions. */
    enum massif_tree_kind kind;
    size_t first_node, node_count;
};

struct massif_source {
    ARRAY(const char *) descriptions; /* What follows each "desc:", less the mark. */
    const char *mark;                 /* See massif_trailer.h; or NULL. */
    const char *command;
    enum time_unit time_unit;
    ARRAY(struct massif_snapshot) snapshots;
    ARRAY(struct massif_node) nodes;
};

/* Fills in a new profile: its massif_source, and the model. Fails through the input. */
bool massif_read(struct input *input, struct profile *profile);

/* The second half of massif_read: derives the model from profile->massif_source. */
bool massif_derive_model(struct input *input, struct profile *profile);

/* Any profile as a Massif file. Trees are built one at a time, since they can be huge. */
struct massif_document {
    const struct massif_source *source; /* Take trees from massif_document_tree, not from here. */
    struct massif_draft *draft;         /* NULL when the profile came from a Massif file. */
};

struct massif_document massif_document_open(const struct profile *profile);
void massif_document_close(struct massif_document *document);

/* Ask in ascending order. The tree is valid until the next call, and empty if there is none. */
struct massif_tree massif_document_tree(struct massif_document *document, size_t snapshot);

/* Writes profile->massif_source if there is one, else the model. The caller checks the stream. */
void massif_write(const struct profile *profile, FILE *stream);

/* Builds Massif's trees from the model: stacks inverted, trimmed by the settings, and pruned. */

/* Only reads the profile, which must outlive the builder. */
struct massif_tree_builder *massif_tree_builder_new(const struct profile *profile);
void massif_tree_builder_free(struct massif_tree_builder *builder);

/* Ask in ascending order. The tree is valid until the next call. */
struct massif_tree massif_tree_build(struct massif_tree_builder *builder, size_t snapshot);
