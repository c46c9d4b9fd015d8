/* Workers of one kind: processes whose names differ only in their numbers. A child that has kept
 * its parent's name is not of its parent's kind. */
#pragma once

#include "analyzer/model/whole_run.h"

struct process_group {
    char *name;    /* "worker N", "nginx (child)". */
    double weight; /* What it held, over all moments. */
};

struct process_groups {
    ARRAY(struct process_group) groups; /* Heaviest first. */
    uint32_t *of_member;
};

struct process_groups process_groups_build(const struct whole_run *run);

/* For a chart: the same, unless at most `most` processes have any weight. Then each of those is a
 * group of its own. */
struct process_groups process_bands_build(const struct whole_run *run, size_t most);

void process_groups_free(struct process_groups *groups);

/* A group at one moment. */
struct holder {
    uint32_t group;
    int64_t bytes[HOLDING_KINDS];
    struct holding *holdings; /* Largest first. */
    size_t count;
};

struct holders {
    ARRAY(struct holder) list; /* Largest first. */
    struct holding *storage;
};

struct holders holders_at(const struct whole_run *run, const struct process_groups *groups,
                          const struct moment *moment, enum holding_kind order);
void holders_free(struct holders *holders);
