#include "analyzer/recording/thinning.h"

static int64_t time_of(const struct candidate *candidate, enum time_unit unit)
{
    return unit == TIME_MS ? candidate->snapshot.time_ns : candidate->snapshot.time_bytes;
}

static bool must_stay(const struct candidates *candidates, size_t index)
{
    const struct snapshot *snapshot = &candidates->list.items[index].snapshot;
    return index == 0 || index == candidates->list.count - 1 || snapshot->peak || snapshot->label ||
           candidates->list.items[index].is_at_run_peak;
}

/* Without its neighbours, a brief spike would be drawn as a long slope. */
static bool flanks_the_peak(const struct candidates *candidates, size_t index)
{
    const struct candidate *candidate = &candidates->list.items[index];
    return candidate[-1].snapshot.peak || candidate[1].snapshot.peak;
}

/* Returns how many stay if each must be `gap` after the one before; labels are free. One that has
 * such a gap after it stays too: it is the corner of a plateau, which would be drawn as a slope. */
static size_t select_by_gap(const struct candidates *candidates, enum time_unit unit, int64_t gap,
                            bool *stays)
{
    size_t count = 0;
    const struct candidate *previous = NULL;
    for (size_t i = 0; i < candidates->list.count; i++) {
        const struct candidate *candidate = &candidates->list.items[i];
        stays[i] = must_stay(candidates, i);
        if (!stays[i] && previous) {
            int64_t since = time_of(candidate, unit) - time_of(previous, unit);
            int64_t until_next = time_of(candidate + 1, unit) - time_of(candidate, unit);
            bool repeats =
                since == 0 && candidate->snapshot.heap_bytes == previous->snapshot.heap_bytes;
            stays[i] =
                !repeats && (since >= gap || until_next >= gap || flanks_the_peak(candidates, i));
        }
        count += stays[i] && !candidate->snapshot.label;
        previous = stays[i] ? candidate : previous;
    }
    return count;
}

void thin_candidates(struct candidates *candidates, enum time_unit unit, size_t max_snapshots)
{
    struct candidate *items = candidates->list.items;
    size_t count = candidates->list.count, labels = 0;
    for (size_t i = 0; i < count; i++)
        labels += items[i].snapshot.label != NULL;
    /* Labels take their room from the others, but never more than half of it. */
    size_t room = max_snapshots - 1 - (labels < max_snapshots / 2 ? labels : max_snapshots / 2);
    bool *stays = xcalloc(count, sizeof *stays);
    int64_t low = 0, high = time_of(&items[count - 1], unit) + 1;
    while (low < high) {
        int64_t gap = low + (high - low) / 2;
        if (select_by_gap(candidates, unit, gap, stays) <= room)
            high = gap;
        else
            low = gap + 1;
    }
    select_by_gap(candidates, unit, high, stays);
    candidates->list.count = 0;
    int64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        struct snapshot *snapshot = &items[i].snapshot;
        highest = snapshot->highest_bytes > highest ? snapshot->highest_bytes : highest;
        highest = snapshot->heap_bytes > highest ? snapshot->heap_bytes : highest;
        if (!stays[i])
            continue;
        snapshot->highest_bytes = highest;
        highest = 0;
        items[candidates->list.count++] = items[i];
    }
    free(stays);
}

void mark_detailed(struct candidates *candidates, int64_t frequency)
{
    int64_t plain = 0;
    for (size_t i = 0; i < candidates->list.count; i++) {
        struct snapshot *snapshot = &candidates->list.items[i].snapshot;
        snapshot->detailed =
            plain == frequency - 1 || (i > 0 && must_stay(candidates, i)) || snapshot->peak;
        plain = snapshot->detailed ? 0 : plain + 1;
    }
}
