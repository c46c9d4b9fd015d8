#include "analyzer/whole_run/tracker.h"

#include <string.h>

enum { MOST_STRETCHES = 160, FIRST_STRETCH_NS = 1000000, LONGEST_ANCESTRY = 16 };

struct tracked {
    struct member member;
    uint32_t parent;      /* NO_ID if it is not one of the run's, or before the first reading. */
    uint32_t family;      /* Shared with its siblings. */
    uint64_t read_in;     /* The number of the latest observation that had it. */
    int64_t whole_bytes;  /* All that it may have held then; UNMEASURED without a recording. */
    int64_t shared_bytes; /* The most of its inheritance that its parent can still have. */
    bool is_heir;
};

/* What some child of one parent already stands for, in one observation. */
struct family {
    uint64_t read_in;
    int64_t counted_bytes;
};

struct kept_moment {
    uint64_t number; /* Of its observation. */
    int64_t time_ns, bytes[HOLDING_KINDS];
    ARRAY(struct holding) holdings;
};

/* Without its last moment, a spike would seem to go on until the next reading. */
struct stretch {
    struct kept_moment fullest, last;
};

struct run_tracker {
    ARRAY(struct tracked) members;
    ARRAY(struct family) families;
    struct id_map pid_slots, family_ids;
    ARRAY(uint32_t) latest_by_slot;
    struct text_set names;
    uint64_t observations;
    int64_t stretch_ns, floor_bytes, ceiling_bytes;
    ARRAY(struct stretch) stretches;
    struct kept_moment first, last, peaks[HOLDING_KINDS];
};

struct run_tracker *tracker_new(void)
{
    struct run_tracker *tracker = xcalloc(1, sizeof *tracker);
    tracker->stretch_ns = FIRST_STRETCH_NS;
    return tracker;
}

static void free_stretch(struct stretch *stretch)
{
    array_free(&stretch->fullest.holdings);
    array_free(&stretch->last.holdings);
}

void tracker_free(struct run_tracker *tracker)
{
    for (size_t i = 0; i < tracker->stretches.count; i++)
        free_stretch(&tracker->stretches.items[i]);
    for (int kind = 0; kind < HOLDING_KINDS; kind++)
        array_free(&tracker->peaks[kind].holdings);
    array_free(&tracker->first.holdings);
    array_free(&tracker->last.holdings);
    array_free(&tracker->stretches);
    array_free(&tracker->members);
    array_free(&tracker->families);
    array_free(&tracker->latest_by_slot);
    id_map_free(&tracker->pid_slots);
    id_map_free(&tracker->family_ids);
    text_set_free(&tracker->names);
    free(tracker);
}

uint32_t tracker_add_member(struct run_tracker *tracker, int64_t pid, int64_t parent_pid)
{
    uint32_t id = (uint32_t)tracker->members.count;
    uint32_t slot =
        id_map_intern(&tracker->pid_slots, (uint64_t)pid, (uint32_t)tracker->latest_by_slot.count);
    if (slot == tracker->latest_by_slot.count)
        array_push(&tracker->latest_by_slot, id);
    tracker->latest_by_slot.items[slot] = id;
    uint32_t family = id_map_intern(&tracker->family_ids, (uint64_t)parent_pid,
                                    (uint32_t)tracker->families.count);
    if (family == tracker->families.count)
        array_push(&tracker->families, (struct family){0});
    array_push(&tracker->members,
               (struct tracked){.member = {pid, parent_pid, "?", UNMEASURED, UNMEASURED, false},
                                .parent = NO_ID,
                                .family = family,
                                .whole_bytes = UNMEASURED,
                                .shared_bytes = INT64_MAX});
    return id;
}

struct member *tracker_member(struct run_tracker *tracker, uint32_t member)
{
    return &tracker->members.items[member].member;
}

void tracker_name(struct run_tracker *tracker, uint32_t member, const char *name)
{
    tracker_member(tracker, member)->name = text_set_add(&tracker->names, name);
}

static void note_reading(struct run_tracker *tracker, const struct process_reading *reading)
{
    struct tracked *tracked = &tracker->members.items[reading->member];
    if (!tracked->read_in) {
        uint32_t slot = id_map_get(&tracker->pid_slots, (uint64_t)tracked->member.parent_pid);
        tracked->parent = slot == NO_ID ? NO_ID : tracker->latest_by_slot.items[slot];
    }
    tracked->read_in = tracker->observations;
    tracked->is_heir |= reading->inherited_bytes > 0;
    if (reading->own_bytes != UNMEASURED)
        tracked->whole_bytes = reading->inherited_bytes +
                               (reading->is_guessed ? reading->ceiling_bytes : reading->own_bytes);
}

/* An ancestor that has gone, or has no recording, may itself have inherited what it handed on. */
static int64_t held_by_ancestor(const struct run_tracker *tracker, const struct tracked *heir)
{
    uint32_t id = heir->parent;
    for (int steps = 0; id != NO_ID && steps < LONGEST_ANCESTRY; steps++) {
        const struct tracked *ancestor = &tracker->members.items[id];
        bool is_measured = ancestor->whole_bytes != UNMEASURED;
        if (is_measured && ancestor->read_in == tracker->observations)
            return ancestor->whole_bytes;
        id = is_measured && !ancestor->is_heir ? NO_ID : ancestor->parent;
    }
    return 0;
}

/* What a process has of its inheritance that neither its parent nor a sibling stands for. A parent
 * whose heap has once been lower than that inheritance must have freed the difference. */
static int64_t sole_inheritance(struct run_tracker *tracker, const struct process_reading *reading)
{
    struct tracked *heir = &tracker->members.items[reading->member];
    if (reading->inherited_bytes <= 0)
        return 0;
    int64_t held = held_by_ancestor(tracker, heir);
    heir->shared_bytes = held < heir->shared_bytes ? held : heir->shared_bytes;
    struct family *family = &tracker->families.items[heir->family];
    if (family->read_in != tracker->observations)
        *family = (struct family){.read_in = tracker->observations};
    int64_t bytes = reading->inherited_bytes - heir->shared_bytes - family->counted_bytes;
    bytes = bytes > 0 ? bytes : 0;
    family->counted_bytes += bytes;
    return bytes;
}

static void copy_moment(struct kept_moment *to, const struct kept_moment *from)
{
    to->number = from->number;
    to->time_ns = from->time_ns;
    memcpy(to->bytes, from->bytes, sizeof to->bytes);
    array_reserve(&to->holdings, from->holdings.count);
    to->holdings.count = from->holdings.count;
    for (size_t i = 0; i < from->holdings.count; i++)
        to->holdings.items[i] = from->holdings.items[i];
}

static bool is_fuller(const struct kept_moment *a, const struct kept_moment *b)
{
    return a->bytes[HELD_HEAP] - b->bytes[HELD_HEAP] >
           b->bytes[HELD_RESIDENT] - a->bytes[HELD_RESIDENT];
}

static bool share_a_stretch(const struct run_tracker *tracker, const struct kept_moment *a,
                            const struct kept_moment *b)
{
    return a->time_ns / tracker->stretch_ns == b->time_ns / tracker->stretch_ns;
}

static void extend_stretch(struct stretch *stretch, const struct kept_moment *fullest,
                           const struct kept_moment *last)
{
    if (is_fuller(fullest, &stretch->fullest))
        copy_moment(&stretch->fullest, fullest);
    copy_moment(&stretch->last, last);
}

static void double_stretches(struct run_tracker *tracker)
{
    struct stretch *stretches = tracker->stretches.items;
    size_t kept = 1;
    tracker->stretch_ns *= 2;
    for (size_t i = 1; i < tracker->stretches.count; i++) {
        if (share_a_stretch(tracker, &stretches[kept - 1].last, &stretches[i].last)) {
            extend_stretch(&stretches[kept - 1], &stretches[i].fullest, &stretches[i].last);
            free_stretch(&stretches[i]);
        } else {
            stretches[kept++] = stretches[i];
        }
    }
    tracker->stretches.count = kept;
}

static void keep_last(struct run_tracker *tracker)
{
    const struct kept_moment *last = &tracker->last;
    size_t count = tracker->stretches.count;
    if (count == 0)
        copy_moment(&tracker->first, last);
    for (enum holding_kind kind = 0; kind < HOLDING_KINDS; kind++)
        if (count == 0 || holds_more(last->bytes, tracker->peaks[kind].bytes, kind))
            copy_moment(&tracker->peaks[kind], last);
    if (count == 0 || !share_a_stretch(tracker, last, &tracker->stretches.items[count - 1].last)) {
        array_push(&tracker->stretches, (struct stretch){0});
        copy_moment(&tracker->stretches.items[count++].fullest, last);
    }
    extend_stretch(&tracker->stretches.items[count - 1], last, last);
    while (tracker->stretches.count > MOST_STRETCHES)
        double_stretches(tracker);
}

void tracker_observe(struct run_tracker *tracker, int64_t time_ns,
                     const struct process_reading *readings, size_t count)
{
    struct kept_moment *last = &tracker->last;
    int64_t floor = 0;
    int64_t ceiling = 0;
    tracker->observations++;
    for (size_t i = 0; i < count; i++)
        note_reading(tracker, &readings[i]);
    *last = (struct kept_moment){
        .number = tracker->observations, .time_ns = time_ns, .holdings = last->holdings};
    last->holdings.count = 0;
    for (const struct process_reading *reading = readings; reading < readings + count; reading++) {
        ceiling += reading->ceiling_bytes;
        if (reading->has_ended)
            continue;
        int64_t inherited = sole_inheritance(tracker, reading);
        int64_t heap = inherited + (reading->own_bytes > 0 ? reading->own_bytes : 0);
        floor += inherited + reading->floor_bytes;
        ceiling += inherited;
        last->bytes[HELD_HEAP] += heap;
        last->bytes[HELD_RESIDENT] += reading->resident_bytes;
        array_push(&last->holdings,
                   (struct holding){reading->member, {heap, reading->resident_bytes}});
    }
    tracker->floor_bytes = floor > tracker->floor_bytes ? floor : tracker->floor_bytes;
    tracker->ceiling_bytes = ceiling > tracker->ceiling_bytes ? ceiling : tracker->ceiling_bytes;
    keep_last(tracker);
}

static int compare_times(const void *left, const void *right)
{
    const struct kept_moment *a = left;
    const struct kept_moment *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static uint32_t export_member(struct whole_run *run, struct id_map *ids,
                              const struct run_tracker *tracker, uint32_t id)
{
    uint32_t exported = id_map_intern(ids, id, (uint32_t)run->members.count);
    if (exported == run->members.count) {
        struct member member = tracker->members.items[id].member;
        member.name = text_set_add(&run->texts, member.name);
        array_push(&run->members, member);
    }
    return exported;
}

struct whole_run *tracker_result(const struct run_tracker *tracker)
{
    struct whole_run *run = xmalloc(sizeof *run);
    *run = (struct whole_run){.started_at_us = UNMEASURED,
                              .process_count = (int64_t)tracker->members.count,
                              .heap_floor_bytes = tracker->floor_bytes,
                              .heap_ceiling_bytes = tracker->ceiling_bytes,
                              .heap_gap_ns = UNMEASURED,
                              .resident_gap_ns = UNMEASURED,
                              .own_bytes = UNMEASURED,
                              .complete = true};
    struct kept_moment moments[2 * MOST_STRETCHES + 3] = {tracker->first, tracker->peaks[HELD_HEAP],
                                                          tracker->peaks[HELD_RESIDENT]};
    size_t count = 3;
    for (size_t i = 0; i < tracker->stretches.count; i++) {
        moments[count++] = tracker->stretches.items[i].fullest;
        moments[count++] = tracker->stretches.items[i].last;
    }
    qsort(moments, count, sizeof *moments, compare_times);
    struct id_map ids = {0};
    for (const struct kept_moment *kept = moments; kept < moments + count; kept++) {
        if (kept > moments && compare_times(kept - 1, kept) == 0)
            continue;
        array_push(&run->moments, (struct moment){.time_ns = kept->time_ns,
                                                  .holding_count = kept->holdings.count});
        for (size_t i = 0; i < kept->holdings.count; i++) {
            struct holding holding = kept->holdings.items[i];
            holding.member = export_member(run, &ids, tracker, holding.member);
            array_push(&run->holdings, holding);
        }
    }
    whole_run_settle(run);
    int64_t resident_bytes = whole_run_peak(run, HELD_RESIDENT)->bytes[HELD_RESIDENT];
    for (uint32_t id = 0; id < tracker->members.count; id++) {
        const struct member *member = &tracker->members.items[id].member;
        if (member->oom_killed || member->peak_rss_bytes > resident_bytes)
            export_member(run, &ids, tracker, id);
    }
    id_map_free(&ids);
    return run;
}
