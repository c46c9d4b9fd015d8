#include "analyzer/whole_run/tracker.h"

#include <string.h>

enum { MOST_STRETCHES = 160, FIRST_STRETCH_NS = 1000000, LONGEST_ANCESTRY = 16 };

struct tracked {
    struct member member;
    uint32_t parent;      /* NO_ID if it is not one of the run's, or before the first reading. */
    uint32_t family;      /* Shared with its siblings. */
    uint64_t read_in;     /* The number of the latest observation that had it. */
    int64_t whole_bytes;  /* All that it may have held then; UNMEASURED without a recording. */
    int64_t shared_bytes; /* The most of its inheritance that its parent had until it ended. */
    int64_t most_bytes;
    int64_t ceiling_bytes;    /* Of its latest reading. */
    bool is_over;             /* Its heap has ended. */
    const char *name_at_peak; /* Its title at the highest heap, if it was alive then. */
    uint64_t named_in;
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
    bool is_guessed;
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
    int64_t resident_floor_bytes, resident_ceiling_bytes;
    uint64_t named_in;          /* The observation that `name_at_peak` is of. */
    bool has_freed_inheritance; /* A child has held blocks that its parent had freed. */
    ARRAY(struct stretch) stretches;
    struct kept_moment first, last, peaks[HOLDING_KINDS];
};

struct heap_bounds heap_between(struct heap_point from, struct heap_point to, int64_t peak_bytes)
{
    int64_t sum = from.bytes + to.bytes;
    int64_t moved = larger(to.time_bytes - from.time_bytes, llabs(to.bytes - from.bytes));
    moved = smaller(moved, 2 * peak_bytes + sum);
    return (struct heap_bounds){
        larger((sum - moved) / 2, 0),
        larger(smaller((sum + moved) / 2, peak_bytes), larger(from.bytes, to.bytes))};
}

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
    tracked->most_bytes = larger(tracked->most_bytes, reading->ceiling_bytes);
    tracked->most_bytes = reading->most_bytes ? reading->most_bytes : tracked->most_bytes;
    tracked->ceiling_bytes = reading->ceiling_bytes;
    tracked->is_over = reading->is_over || reading->has_ended;
    tracked->is_heir |= reading->inherited_bytes > 0;
    if (reading->own_bytes != UNMEASURED)
        tracked->whole_bytes = reading->inherited_bytes +
                               (reading->is_guessed ? reading->ceiling_bytes : reading->own_bytes);
}

/* The nearest that is still read, or NULL. One that has gone, or has no recording, may itself have
 * inherited what it handed on. */
static const struct tracked *ancestor_of(const struct run_tracker *tracker,
                                         const struct tracked *heir)
{
    uint32_t id = heir->parent;
    for (int steps = 0; id != NO_ID && steps < LONGEST_ANCESTRY; steps++) {
        const struct tracked *ancestor = &tracker->members.items[id];
        bool is_measured = ancestor->whole_bytes != UNMEASURED;
        if (is_measured && ancestor->read_in == tracker->observations)
            return ancestor;
        id = is_measured && !ancestor->is_heir ? NO_ID : ancestor->parent;
    }
    return NULL;
}

/* Inherited blocks that neither a parent nor a sibling stands for. */
struct inheritance {
    int64_t bytes;
    int64_t left_bytes;      /* Of those, what a parent still had when it ended. */
    int64_t just_left_bytes; /* Of those, what it left since the previous reading. */
};

/* A parent whose heap has once been lower than a child's inheritance must have freed the
 * difference. Returns this process's part, and adds that to `all`. A trial leaves nothing
 * remembered. */
static int64_t sole_inheritance(struct run_tracker *tracker, const struct process_reading *reading,
                                bool is_trial, struct inheritance *all)
{
    struct tracked *heir = &tracker->members.items[reading->member];
    if (reading->inherited_bytes <= 0)
        return 0;
    const struct tracked *ancestor = ancestor_of(tracker, heir);
    bool is_orphan = !ancestor || ancestor->is_over;
    int64_t shared = is_orphan ? 0 : smaller(ancestor->whole_bytes, heir->shared_bytes);
    if (!is_trial && !is_orphan)
        heir->shared_bytes = shared;
    struct family *family = &tracker->families.items[heir->family];
    if (family->read_in != tracker->observations)
        *family = (struct family){.read_in = tracker->observations};
    int64_t bytes = larger(reading->inherited_bytes - shared - family->counted_bytes, 0);
    int64_t left = is_orphan ? smaller(bytes, heir->shared_bytes) : 0;
    family->counted_bytes += bytes;
    all->bytes += bytes;
    all->left_bytes += left;
    all->just_left_bytes += ancestor ? smaller(left, ancestor->ceiling_bytes) : 0;
    return bytes;
}

static void copy_moment(struct kept_moment *to, const struct kept_moment *from)
{
    to->number = from->number;
    to->time_ns = from->time_ns;
    to->is_guessed = from->is_guessed;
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

/* A process may take another title, or become another program, after the peak. */
static void note_names_at_peak(struct run_tracker *tracker)
{
    const struct kept_moment *last = &tracker->last;
    if (last->bytes[HELD_HEAP] < tracker->peaks[HELD_HEAP].bytes[HELD_HEAP])
        return;
    if (tracker->peaks[HELD_HEAP].number == last->number)
        tracker->named_in = last->number;
    for (size_t i = 0; i < last->holdings.count; i++) {
        struct tracked *tracked = &tracker->members.items[last->holdings.items[i].member];
        tracked->name_at_peak = tracked->member.name;
        tracked->named_in = tracker->named_in;
    }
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
    note_names_at_peak(tracker);
    if (count == 0 || !share_a_stretch(tracker, last, &tracker->stretches.items[count - 1].last)) {
        array_push(&tracker->stretches, (struct stretch){0});
        copy_moment(&tracker->stretches.items[count++].fullest, last);
    }
    extend_stretch(&tracker->stretches.items[count - 1], last, last);
    while (tracker->stretches.count > MOST_STRETCHES)
        double_stretches(tracker);
}

struct step {
    int64_t time_ns, bytes;
};

static int compare_steps(const void *left, const void *right)
{
    const struct step *a = left;
    const struct step *b = right;
    return a->time_ns != b->time_ns ? (a->time_ns < b->time_ns ? -1 : 1)
                                    : (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* The ceilings of two processes add up only if their lives overlap. */
static int64_t joint_ceiling(const struct process_reading *readings, size_t count)
{
    ARRAY(struct step) steps = {0};
    int64_t bytes = 0;
    for (const struct process_reading *reading = readings; reading < readings + count; reading++) {
        if (reading->began_ns)
            array_push(&steps, (struct step){reading->began_ns, reading->ceiling_bytes});
        else
            bytes += reading->ceiling_bytes;
        if (reading->ended_ns > reading->began_ns)
            array_push(&steps, (struct step){reading->ended_ns, -reading->ceiling_bytes});
    }
    if (steps.count > 1)
        qsort(steps.items, steps.count, sizeof *steps.items, compare_steps);
    int64_t highest = bytes;
    for (size_t i = 0; i < steps.count; i++) {
        bytes += steps.items[i].bytes;
        highest = larger(highest, bytes);
    }
    array_free(&steps);
    return highest;
}

/* Fills in the last moment, but for its time. */
static struct inheritance add_up(struct run_tracker *tracker,
                                 const struct process_reading *readings, size_t count,
                                 bool is_trial)
{
    struct kept_moment *last = &tracker->last;
    struct inheritance all = {0};
    tracker->observations++;
    for (size_t i = 0; i < count; i++)
        note_reading(tracker, &readings[i]);
    *last = (struct kept_moment){.number = tracker->observations, .holdings = last->holdings};
    last->holdings.count = 0;
    for (const struct process_reading *reading = readings; reading < readings + count; reading++) {
        if (reading->has_ended)
            continue;
        int64_t inherited = sole_inheritance(tracker, reading, is_trial, &all);
        int64_t heap = inherited + larger(reading->own_bytes, 0);
        last->is_guessed |= reading->is_guessed;
        last->bytes[HELD_HEAP] += heap;
        last->bytes[HELD_RESIDENT] += reading->resident_bytes;
        array_push(&last->holdings,
                   (struct holding){reading->member, {heap, reading->resident_bytes}});
    }
    return all;
}

int64_t tracker_heap_total(struct run_tracker *tracker, const struct process_reading *readings,
                           size_t count)
{
    add_up(tracker, readings, count, true);
    return tracker->last.bytes[HELD_HEAP];
}

void tracker_bound_resident(struct run_tracker *tracker, int64_t floor_bytes, int64_t ceiling_bytes)
{
    tracker->resident_floor_bytes = larger(tracker->resident_floor_bytes, floor_bytes);
    tracker->resident_ceiling_bytes = larger(tracker->resident_ceiling_bytes, ceiling_bytes);
}

void tracker_observe(struct run_tracker *tracker, int64_t time_ns,
                     const struct process_reading *readings, size_t count)
{
    struct inheritance inherited = add_up(tracker, readings, count, false);
    int64_t floor = inherited.bytes, after_endings = inherited.bytes;
    for (const struct process_reading *reading = readings; reading < readings + count; reading++) {
        floor += reading->has_ended ? 0 : reading->floor_bytes;
        after_endings += reading->has_ended || reading->is_over ? 0 : reading->ceiling_bytes;
    }
    /* Until a parent ended, its own ceiling stood for what it then left to its children. */
    int64_t ceiling = inherited.bytes - inherited.just_left_bytes + joint_ceiling(readings, count);
    tracker->last.time_ns = time_ns;
    tracker->has_freed_inheritance |= inherited.bytes > inherited.left_bytes;
    tracker->floor_bytes = larger(tracker->floor_bytes, floor);
    tracker->ceiling_bytes = larger(tracker->ceiling_bytes, larger(ceiling, after_endings));
    keep_last(tracker);
}

/* The highest total is at least each process's own peak. It is at most their sum, unless a
 * parent may have put new blocks in the place of those that a child kept. */
static void set_bounds(struct whole_run *run, const struct run_tracker *tracker)
{
    int64_t floor = tracker->floor_bytes, peaks = 0;
    for (size_t i = 0; i < tracker->members.count; i++) {
        floor = larger(floor, tracker->members.items[i].member.peak_bytes);
        peaks = sane_bytes(peaks + tracker->members.items[i].most_bytes);
    }
    int64_t ceiling =
        smaller(tracker->ceiling_bytes, tracker->has_freed_inheritance ? INT64_MAX : peaks);
    run->heap_floor_bytes = floor;
    run->heap_ceiling_bytes =
        larger(larger(ceiling, floor), tracker->peaks[HELD_HEAP].bytes[HELD_HEAP]);
    run->resident_floor_bytes = tracker->resident_floor_bytes;
    run->resident_ceiling_bytes =
        larger(tracker->resident_ceiling_bytes, tracker->resident_floor_bytes);
}

static int compare_times(const void *left, const void *right)
{
    const struct kept_moment *a = left;
    const struct kept_moment *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static uint32_t export_member(struct whole_run *run, struct id_map *ids,
                              const struct run_tracker *tracker, uint32_t id,
                              enum run_titles titles)
{
    uint32_t exported = id_map_intern(ids, id, (uint32_t)run->members.count);
    if (exported == run->members.count) {
        const struct tracked *tracked = &tracker->members.items[id];
        struct member member = tracked->member;
        bool is_as_then = titles == TITLES_AT_PEAK && tracked->named_in == tracker->named_in;
        member.name = text_set_add(&run->texts, is_as_then ? tracked->name_at_peak : member.name);
        array_push(&run->members, member);
    }
    return exported;
}

struct whole_run *tracker_result(const struct run_tracker *tracker, enum run_titles titles)
{
    const struct kept_moment *peak = &tracker->peaks[HELD_HEAP];
    struct whole_run *run = xmalloc(sizeof *run);
    *run = (struct whole_run){.started_at_us = UNMEASURED,
                              .process_count = (int64_t)tracker->members.count,
                              .unread_peak_ns = peak->is_guessed ? peak->time_ns : UNMEASURED,
                              .heap_gap_ns = UNMEASURED,
                              .resident_gap_ns = UNMEASURED,
                              .own_bytes = UNMEASURED,
                              .complete = true};
    set_bounds(run, tracker);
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
            holding.member = export_member(run, &ids, tracker, holding.member, titles);
            array_push(&run->holdings, holding);
        }
    }
    whole_run_settle(run);
    int64_t resident_bytes = whole_run_peak(run, HELD_RESIDENT)->bytes[HELD_RESIDENT];
    for (uint32_t id = 0; id < tracker->members.count; id++) {
        const struct member *member = &tracker->members.items[id].member;
        if (member->oom_killed || member->peak_rss_bytes > resident_bytes)
            export_member(run, &ids, tracker, id, titles);
    }
    id_map_free(&ids);
    return run;
}
