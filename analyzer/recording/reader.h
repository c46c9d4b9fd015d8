/* What the steps of reading a recording share. They run in the order given here, which is the
 * reverse of that in which a running process writes, so nothing refers to what was not yet seen. */
#pragma once

#include "analyzer/recording/log.h"
#include "analyzer/recording/thinning.h"

/* Figures are summed modulo 2^64, since damage may make them anything, and then kept to a range. */
static inline int64_t wrapping_sum(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t figure(int64_t value)
{
    const int64_t most = INT64_C(1) << 60;
    return value < 0 ? 0 : value > most ? most : value;
}

/* Moment 0 is the start of the process, and moment N + 1 is the close of epoch N. */
struct row_state {
    uint32_t site;   /* Plus one; 0 for no row. */
    uint32_t moment; /* From which `bytes` has held. */
    int64_t bytes;
};

struct totals_state {
    uint32_t moment;
    int64_t now[REC_SUMS], at_peak[REC_SUMS];
};

struct reader {
    struct recording *recording;
    struct profile *profile;
    bool is_running;
    bool is_cut; /* The last moment is one that was closed for this reading. */
    uint32_t last_moment;
    int given_cut; /* One that was closed before; or -1. */
    struct origin *origins;
    size_t origin_count;
    union rec_high_water high_water; /* As it was before the rows were read. */
    bool peak_is_whole;              /* It did not move meanwhile. */

    struct row_state *rows; /* By row id. */
    size_t row_count, read_site_count;
    ARRAY(uint32_t) held_rows; /* Those whose `bytes` is not 0. */
    ARRAY(struct totals_state) totals;
    struct id_map totals_by_id;
    int64_t inherited_blocks;
    int64_t unmatched_allocations, unmatched_frees; /* The totals' counts less the rows'. */
    int64_t resident_parts[SITE_KINDS];             /* Those that have no stack. */
};

/* `grain` is as a row has it. */
static inline uint32_t grain_bytes_of(const struct profile *profile, uint32_t grain)
{
    return (uint32_t)((profile->sampling.interval_bytes * grain + REC_GRAINS - 1) / REC_GRAINS);
}

/* Fills the sizes and sites; a site's `stack` is a node and its `thread` a number, for now. */
void read_rows(struct reader *reader);

/* Adds the counts of the rows that have changed since the cut. False if a call from before the cut
 * was caught half way; the rows may then be forgotten, and read again. */
bool read_counts_at_cut(struct reader *reader);
void forget_rows(struct reader *reader);

/* The moment of the entry's row or totals, as they were read; 0 if they were not. */
uint32_t moment_as_read(const struct reader *reader, const struct log_entry *entry);

/* Adds the sites of mappings, likewise, and divides the fullest reading of pages among all. */
bool read_mappings(struct reader *reader, struct error *error);

/* Fills the modules, frames, stacks, threads and failures. False if they are damaged. */
bool read_stacks(struct reader *reader);

/* Ends each mapping's stack with a note, and adds sites for the memory that has no stack. */
void read_mapping_notes(struct reader *reader);

/* Fills the snapshots and changes, and each site's bytes at the peak and at the end. */
void read_history(struct reader *reader);
void read_mapped_history(struct reader *reader, const uint32_t *snapshot_of_moment);

/* The end of that under sampling: finds the peak's range, and corrects its snapshot by the better
 * estimate. */
void read_sampled_peak(struct reader *reader);

/* Fills the ending and the warnings. */
void read_notes(struct reader *reader);

/* All the snapshots that a recording holds, with their totals, and the peak among them. */

/* The log and the rows, as spans: values that held from one moment up to another. */

struct span {
    uint32_t site;         /* NO_ID for a writer's totals. */
    uint32_t from, to;     /* from < to <= last_moment + 1 */
    const int64_t *values; /* A site's bytes, or REC_SUMS sums. */
};

void spans_visit(const struct reader *reader, void (*visit)(const struct span *span, void *context),
                 void *context);
