/* What the steps of reading a recording share. They run in the order given here, which is the
 * reverse of that in which a running process writes, so nothing refers to what was not yet seen. */
#pragma once

#include "analyzer/recording/recording.h"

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
    uint32_t owner;  /* One more than the index of its site, or of its tally; 0 for no row. */
    uint32_t moment; /* From which `bytes` has held. */
    int64_t bytes;
};

struct tally_state {
    uint32_t id, row; /* `row` is 0 for a writer's. */
    int64_t now[REC_SUMS], at_peak[REC_SUMS];
};

struct reader {
    struct recording *recording;
    struct profile *profile;
    bool is_running;
    uint32_t last_moment;
    int64_t high;       /* The level's mark when the rows were read. */
    bool peak_is_whole; /* The mark did not move meanwhile. */

    struct row_state *rows; /* By row id. */
    size_t row_count, read_site_count;
    ARRAY(uint32_t) held_rows; /* Those whose `bytes` is not 0. */
    ARRAY(struct tally_state) tallies;
    uint32_t *site_ids; /* What each site became once ignored ones were dropped; or NULL. */
};

/* Fills the sites; their `stack` is a node and their `thread` a number, until the next step. */
void read_rows(struct reader *reader);

/* Fills the modules, frames, stacks, threads, sizes and failures. False if they are damaged. */
bool read_places(struct reader *reader);

/* Applies --ignore-fn, which needs names. */
void drop_ignored_sites(struct reader *reader);

/* Fills the snapshots and changes, and each site's bytes at the peak and at the end. */
void read_history(struct reader *reader);

/* Fills the ending and the warnings. */
void read_notes(struct reader *reader);
