#include "analyzer/formats/json/json.h"

#include <string.h>

#include "analyzer/formats/input.h"

static bool is_optional_id(uint32_t id, size_t count)
{
    return id == NO_ID || id < count;
}

static bool check_frames(const struct profile *profile, struct error *error)
{
    for (size_t id = 0; id < profile->frames.count; id++) {
        const struct frame *frame = &profile->frames.items[id];
        if ((unsigned)frame->kind > FRAME_NOTE)
            return error_set(error, "frame %zu is of an unknown kind", id);
        if (!is_optional_id(frame->module, profile->modules.count))
            return error_set(error, "frame %zu refers to a module that does not exist", id);
        if ((size_t)frame->first_location + frame->location_count > profile->locations.count)
            return error_set(error, "frame %zu refers to locations that do not exist", id);
        if (frame->kind != FRAME_CODE &&
            (frame->location_count != 1 ||
             !profile->locations.items[frame->first_location].function))
            return error_set(error, "frame %zu is a region or note without exactly one name", id);
    }
    return true;
}

static bool check_stack(const struct profile *profile, size_t id, uint16_t *depths,
                        struct error *error)
{
    struct stack stack = profile->stacks.items[id];
    if (stack.caller >= id)
        return error_set(error, "the caller of stack %zu does not come before it", id);
    if (stack.frame >= profile->frames.count)
        return error_set(error, "stack %zu refers to a frame that does not exist", id);
    size_t calls = profile->frames.items[stack.frame].location_count;
    size_t depth = depths[stack.caller] + (calls ? calls : 1);
    depths[id] = (uint16_t)depth;
    return depth <= LIMIT_DEPTH ||
           error_set(error, "stack %zu is deeper than the limit of %d", id, LIMIT_DEPTH);
}

static bool check_stacks(const struct profile *profile, struct error *error)
{
    const struct stack *empty = profile->stacks.items;
    if (profile->stacks.count == 0 || empty->caller != 0 || empty->frame != NO_ID)
        return error_set(error, "stack 0 is not the empty stack");
    uint16_t *depths = xcalloc(profile->stacks.count, sizeof *depths);
    bool sound = true;
    for (size_t id = 1; sound && id < profile->stacks.count; id++)
        sound = check_stack(profile, id, depths, error);
    free(depths);
    return sound;
}

static bool check_sites(struct profile *profile, struct error *error)
{
    int64_t sums[MEASURE_COUNT] = {0};
    for (size_t id = 0; id < profile->sites.count; id++) {
        const struct site *site = &profile->sites.items[id];
        if (site->stack >= profile->stacks.count ||
            !is_optional_id(site->thread, profile->threads.count))
            return error_set(error, "site %zu refers to a stack or thread that does not exist", id);
        if (site->type > profile->types.count)
            return error_set(error, "site %zu refers to a type that does not exist", id);
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            int64_t figure = site->measures[measure];
            if (figure < 0 || figure > LIMIT_FIGURE - sums[measure])
                return error_set(error, "site %zu takes a figure below 0 or a sum past 2^60", id);
            sums[measure] += figure;
        }
    }
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        if (profile->totals[measure] != UNMEASURED)
            profile->totals[measure] = sums[measure];
    return true;
}

static bool check_regrowths(const struct profile *profile, struct error *error)
{
    int64_t sum = 0;
    for (size_t id = 0; id < profile->regrowths.count; id++) {
        const struct regrowth *each = &profile->regrowths.items[id];
        if (each->site >= profile->sites.count || each->largest_bytes < 0 ||
            each->outgrown_bytes < 0 || each->outgrown_bytes > LIMIT_FIGURE - sum)
            return error_set(error, "regrowth %zu has no site, or a figure out of range", id);
        sum += each->outgrown_bytes;
    }
    return true;
}

static bool check_counts(const struct profile *profile, struct error *error)
{
    struct size_bucket sum = {0};
    for (int i = 0; i < SIZE_BUCKETS; i++) {
        sum.allocations += profile->sizes[i].allocations;
        sum.bytes += profile->sizes[i].bytes;
        if (sum.allocations > LIMIT_FIGURE || sum.bytes > LIMIT_FIGURE)
            return error_set(error, "the sizes add up to more than 2^60");
    }
    for (int kind = 0; profile->failed_allocations > 0 && kind < FAILURE_KINDS; kind++)
        if (profile->failures[kind].stack >= profile->stacks.count ||
            !is_optional_id(profile->failures[kind].thread, profile->threads.count))
            return error_set(error, "a failure refers to a stack or thread that does not exist");
    for (size_t i = 0; i < profile->pools.count; i++)
        if (profile->pools.items[i].stack >= profile->stacks.count)
            return error_set(error, "a pool refers to a stack that does not exist");
    for (size_t i = 0; i < profile->region_visits.count; i++) {
        uint32_t stack = profile->region_visits.items[i].stack;
        if (stack == 0 || stack >= profile->stacks.count)
            return error_set(error, "a region refers to a stack that does not exist");
    }
    int64_t call_count = 0;
    for (size_t i = 0; i < profile->region_calls.count; i++) {
        const struct region_calls *calls = &profile->region_calls.items[i];
        if (calls->stack >= profile->stacks.count || (unsigned)calls->kind >= CALL_KINDS ||
            calls->count < 0 || calls->count > LIMIT_FIGURE - call_count)
            return error_set(error, "row %zu of 'region_calls' is out of range", i);
        call_count += calls->count;
    }
    return profile->settings.depth > 0 || error_set(error, "the depth in 'settings' is 0");
}

static bool follows(int64_t time, int64_t earlier)
{
    return time >= earlier && (time == UNMEASURED) == (earlier == UNMEASURED);
}

static bool check_snapshots(const struct profile *profile, struct error *error)
{
    const struct snapshot *first = profile->snapshots.items;
    if (profile->snapshots.count == 0)
        return error_set(error, "the profile has no snapshots");
    if ((profile->settings.time_unit == TIME_MS ? first->time_ns : first->time_bytes) == UNMEASURED)
        return error_set(error, "the snapshots have no time in the unit that 'settings' names");
    size_t peaks = 0;
    size_t changes = 0;
    for (size_t i = 0; i < profile->snapshots.count; i++) {
        const struct snapshot *snapshot = &first[i];
        if (i > 0 && (!follows(snapshot->time_ns, snapshot[-1].time_ns) ||
                      !follows(snapshot->time_bytes, snapshot[-1].time_bytes)))
            return error_set(error, "the time of snapshot %zu does not follow the one before", i);
        peaks += snapshot->peak;
        if (peaks > 1)
            return error_set(error, "snapshot %zu is a second peak", i);
        if (snapshot->change_count > (snapshot->has_sites ? profile->changes.count - changes : 0))
            return error_set(error, "snapshot %zu refers to changes that do not exist", i);
        changes += snapshot->change_count;
    }
    return changes == profile->changes.count ||
           error_set(error, "some changes belong to no snapshot");
}

struct replay {
    int64_t *site_bytes;
    int64_t heap_bytes;
    int64_t mismatches;
};

static bool replay_snapshot(const struct profile *profile, size_t index, struct replay *replay,
                            struct error *error)
{
    const struct snapshot *snapshot = &profile->snapshots.items[index];
    size_t end = snapshot->first_change + snapshot->change_count;
    int64_t moved = 0; /* Bounds every partial sum. */
    for (size_t i = snapshot->first_change; i < end; i++) {
        struct change change = profile->changes.items[i];
        if (change.site >= profile->sites.count)
            return error_set(error, "change %zu refers to a site that does not exist", i);
        if (change.bytes < -LIMIT_FIGURE || change.bytes > LIMIT_FIGURE ||
            (moved += llabs(change.bytes)) > 2 * LIMIT_FIGURE)
            return error_set(error, "the changes of snapshot %zu are larger than 2^60", index);
        replay->site_bytes[change.site] += change.bytes;
        replay->heap_bytes += change.bytes;
    }
    for (size_t i = snapshot->first_change; i < end; i++)
        if (replay->site_bytes[profile->changes.items[i].site] < 0)
            return error_set(error, "change %zu leaves a site with fewer than 0 bytes", i);
    replay->mismatches += snapshot->has_sites && replay->heap_bytes != snapshot->heap_bytes;
    return replay->heap_bytes <= LIMIT_FIGURE ||
           error_set(error, "the sites of snapshot %zu hold more than 2^60 bytes", index);
}

static void warn_of_mismatches(struct profile *profile, int64_t count)
{
    static const char code[] = "sites_differ_from_heap";
    if (!profile_warning(profile, code))
        profile_warn(profile, code, count,
                     "in some snapshots the stacks do not add up to the heap");
}

static bool check_changes(struct profile *profile, struct error *error)
{
    struct replay replay = {.site_bytes = xcalloc(profile->sites.count, sizeof(int64_t))};
    bool sound = true;
    for (size_t i = 0; sound && i < profile->snapshots.count; i++)
        sound = replay_snapshot(profile, i, &replay, error);
    free(replay.site_bytes);
    if (replay.mismatches > 0)
        warn_of_mismatches(profile, replay.mismatches);
    return sound;
}

bool profile_validate(struct profile *profile, struct error *error)
{
    return check_frames(profile, error) && check_stacks(profile, error) &&
           check_sites(profile, error) && check_regrowths(profile, error) &&
           check_counts(profile, error) && check_snapshots(profile, error) &&
           check_changes(profile, error) &&
           (residency_is_sound(profile, LIMIT_FIGURE) ||
            error_set(error, "the tables of mappings and resident memory do not fit together")) &&
           (!profile->inspection ||
            inspection_is_sound(profile->inspection, profile->sites.count, LIMIT_FIGURE) ||
            error_set(error, "the tables of the inspection do not fit together"));
}
