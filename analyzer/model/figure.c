#include "analyzer/model/figure.h"

#include <math.h>

static const struct {
    const char *text, *remedy;
} causes[CAUSES] = {
    [CAUSE_SAMPLING] = {"the margin of sampling lies across the limit", NULL},
    [CAUSE_INCOMPLETE] = {"the profile is incomplete", "a run without its warnings"},
    [CAUSE_UNSEEN_BLOCKS] = {"some blocks were not recorded", "a run without its warnings"},
    [CAUSE_UNSEEN_FREES] = {"some blocks were freed unseen", "a run without its warnings"},
    [CAUSE_UNSEEN_PROCESS] = {"a process of the run has no profile here",
                              "a profile of each process, beside the first one's,"},
    [CAUSE_NO_LEAK_VERDICT] = {"a process has no verdict on leaks",
                               "a run in which every process exits and is inspected"},
    [CAUSE_OTHER_PROCESS] = {"another process behind the wrapper is over the limit",
                             "naming the file of the process that is meant"},
    [CAUSE_MAPPINGS_OF_RUN] = {"the processes' own mappings hold more than their heaps and the "
                               "limit, and may be the heap of an allocator that has no names",
                               "--max-rss"},
    [CAUSE_BETWEEN_SNAPSHOTS] = {"the selection's own peak may lie between two snapshots",
                                 "a run of the selected code alone"},
    [CAUSE_UNKNOWN_SIZES] = {"a visit freed blocks whose sizes this run did not keep",
                             "a run that records every block"},
    [CAUSE_CALLS_WITHOUT_STACKS] = {"some calls have no stack for --hide to go by",
                                    "a run that records every block"},
    [CAUSE_DEEP_REGIONS] = {"some regions lay too deep inside others to be counted",
                            "a run that leaves each region that it enters"},
    [CAUSE_UNKNOWN_TYPES] =
        {"stacks that allocate the selected type also made blocks whose type is not known",
         "--focus on the function that allocates it"},
    [CAUSE_NO_LAST_READING] =
        {"the process was killed or ended unseen, so RSS may have risen after the last reading",
         "a run that exits"},
    [CAUSE_BETWEEN_READINGS] = {"the run's highest total may lie between two readings",
                                "a run that stays longer at its fullest"},
    [CAUSE_PRIVATE_MAPPINGS] = {"the program's own mappings hold more than its heap and the limit, "
                                "and may be the heap of an allocator that has no names",
                                "--max-rss, or --hide for those who mapped them if only the heap "
                                "is meant,"},
};

const char *cause_text(enum cause cause)
{
    return causes[cause].text;
}

const char *cause_remedy(enum cause cause)
{
    return causes[cause].remedy;
}

enum verdict_kind figure_judge(struct figure figure, int64_t limit)
{
    if (figure.high != UNBOUNDED && figure.high <= limit)
        return VERDICT_WITHIN;
    return figure.low > limit ? VERDICT_OVER : VERDICT_OPEN;
}

/* Of two numbers that are not negative. */
static int64_t bounded_sum(int64_t a, int64_t b)
{
    return a > UNBOUNDED - b ? UNBOUNDED : a + b;
}

struct figure figure_exact(int64_t value)
{
    return (struct figure){.value = value, .low = value, .high = value, .margin = UNMEASURED};
}

struct figure figure_estimate(int64_t value, int64_t margin)
{
    struct figure figure = figure_exact(value);
    figure.margin = margin;
    if (margin != UNMEASURED)
        figure_widen(&figure, value > margin ? value - margin : 0,
                     bounded_sum(value > 0 ? value : 0, margin), CAUSE_SAMPLING);
    return figure;
}

void figure_widen(struct figure *figure, int64_t low, int64_t high, enum cause cause)
{
    if (low < figure->low || high > figure->high)
        figure->causes |= 1U << cause;
    figure->low = low < figure->low ? low : figure->low;
    figure->high = high > figure->high ? high : figure->high;
}

void figure_cap(struct figure *figure, int64_t high)
{
    if (high < figure->high)
        figure->high = high > figure->value ? high : figure->value;
}

/* How far a figure's range reaches on one side, and how much of that is chance. */
struct reach {
    int64_t whole, chance;
};

static struct reach reach_of(int64_t whole, int64_t margin)
{
    return (struct reach){whole, margin < 0 ? 0 : margin < whole ? margin : whole};
}

static struct reach reach_below(struct figure figure)
{
    return reach_of(figure.value - figure.low, figure.margin);
}

static struct reach reach_above(struct figure figure)
{
    return reach_of(figure.high == UNBOUNDED ? UNBOUNDED : figure.high - figure.value,
                    figure.margin);
}

static int64_t joint_chance(int64_t a, int64_t b)
{
    return a <= 0 || b <= 0 ? (a > b ? a : b)
                            : (int64_t)fmin(ceil(hypot((double)a, (double)b)), 0x1p62);
}

static int64_t joint_reach(struct reach a, struct reach b)
{
    if (a.whole == UNBOUNDED || b.whole == UNBOUNDED)
        return UNBOUNDED;
    return bounded_sum(bounded_sum(a.whole - a.chance, b.whole - b.chance),
                       joint_chance(a.chance, b.chance));
}

/* Gives the figure the errors of another too. They reach `below` and `above` its value. */
static struct figure with_errors_of(struct figure figure, struct figure other, struct reach below,
                                    struct reach above)
{
    int64_t down = joint_reach(reach_below(figure), below);
    int64_t up = joint_reach(reach_above(figure), above);
    return (struct figure){.value = figure.value,
                           .low = down < figure.value ? figure.value - down : 0,
                           .high = bounded_sum(figure.value, up),
                           .margin = joint_chance(figure.margin, other.margin),
                           .causes = figure.causes | other.causes};
}

struct figure figure_sum(struct figure a, struct figure b)
{
    a = (struct figure){bounded_sum(a.value, b.value), bounded_sum(a.low, b.value),
                        bounded_sum(a.high, b.value), a.margin, a.causes};
    return with_errors_of(a, b, reach_below(b), reach_above(b));
}

struct figure figure_against(struct figure figure, struct figure limit)
{
    /* A limit that is truly higher has the same effect as a figure that is truly lower. */
    return with_errors_of(figure, limit, reach_above(limit), reach_below(limit));
}

enum trend figure_trend(struct figure old, struct figure new)
{
    enum verdict_kind up = figure_judge(figure_against(new, old), old.value);
    enum verdict_kind down = figure_judge(figure_against(old, new), new.value);
    if (up == VERDICT_OVER || down == VERDICT_OVER)
        return up == VERDICT_OVER ? TREND_UP : TREND_DOWN;
    return up == VERDICT_WITHIN && down == VERDICT_WITHIN ? TREND_SAME : TREND_OPEN;
}
