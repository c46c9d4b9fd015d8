/* A figure that can be judged: its value, the range that holds the truth, and why the two differ.
 * Every verdict comes from figure_judge, so a feature that misses something only has to widen the
 * range, and give its cause. */
#pragma once

#include "analyzer/model/profile.h"

/* The `high` of a figure of which something went unseen. */
#define UNBOUNDED INT64_MAX

enum cause {
    CAUSE_SAMPLING,
    CAUSE_INCOMPLETE,
    CAUSE_UNSEEN_BLOCKS,
    CAUSE_UNSEEN_FREES,
    CAUSE_UNSEEN_PROCESS,
    CAUSE_NO_LEAK_VERDICT,
    CAUSE_OTHER_PROCESS,
    CAUSE_MAPPINGS_OF_RUN,
    CAUSE_BETWEEN_SNAPSHOTS,
    CAUSE_BETWEEN_READINGS,
    CAUSE_NO_LAST_READING,
    CAUSE_PRIVATE_MAPPINGS,
    CAUSE_UNKNOWN_SIZES,
    CAUSE_CALLS_WITHOUT_STACKS,
    CAUSE_DEEP_REGIONS,
    CAUSE_UNKNOWN_TYPES,
    CAUSES
};

struct figure {
    int64_t value, low, high; /* In the order low <= value <= high. */
    /* How much of the range on either side is due to chance; UNMEASURED if none is. The errors of
     * chance in two figures partly cancel, whereas all others add up. */
    int64_t margin;
    unsigned causes; /* A bit for each enum cause. */
};

enum verdict_kind { VERDICT_WITHIN, VERDICT_OVER, VERDICT_OPEN };

/* The one rule: within if all of the range is, over if all of it is, and otherwise open. */
enum verdict_kind figure_judge(struct figure figure, int64_t limit);

struct figure figure_exact(int64_t value);

/* Of a quantity that cannot be negative. A margin of UNMEASURED gives an exact figure. */
struct figure figure_estimate(int64_t value, int64_t margin);

/* Extends the range to take in `low` and `high`, and notes the cause if that widens it. */
void figure_widen(struct figure *figure, int64_t low, int64_t high, enum cause cause);

/* Narrows the range by a bound that is known by other means, but never past the value. */
void figure_cap(struct figure *figure, int64_t high);

struct figure figure_sum(struct figure a, struct figure b);

/* For a limit that has a range of its own, such as one drawn from a baseline. Returns the figure
 * with that uncertainty added to its own, to be judged against the limit's value. */
struct figure figure_against(struct figure figure, struct figure limit);

enum trend { TREND_SAME, TREND_UP, TREND_DOWN, TREND_OPEN };

/* How the truth has moved, by the same rule: each figure is judged with the other as its limit. */
enum trend figure_trend(struct figure old, struct figure new);

static inline bool figure_has_cause(struct figure figure, enum cause cause)
{
    return figure.causes >> cause & 1;
}

/* Why a range is wide, and what would narrow it. Sampling has no fixed remedy, and gives NULL. */
const char *cause_text(enum cause cause);
const char *cause_remedy(enum cause cause);
