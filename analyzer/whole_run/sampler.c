#include "analyzer/whole_run/sampler.h"

#include <signal.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/cgroup.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/whole_run/resident.h"
#include "common/epochs.h"
#include "common/keep_policy.h"
#include "common/system_call.h"

enum {
    FIRST_READING_NS = 4000000, /* A run that is over by then pays nothing. */
    SHORTEST_GAP_NS = 4000000,
    LONGEST_GAP_NS = 50000000,
    READINGS_PER_RUN = 200,
    LONE_READINGS_PER_RUN = 10,
    IDLE_PER_BUSY = 25,
    /* A heap that tops the highest by this share has PSS read with it, and a shorter rest. */
    NEW_HEIGHT_FRACTION = 128,
    IDLE_PER_BUSY_AT_HEIGHT = 5,
    /* Past so many snapshots for the run's peak, a process gets one only if its heap has moved. */
    FREE_SNAPSHOTS = 1000,
    /* How far a thread may move before its header is told, and the share of time_bytes that it
     * holds back for each unit of resolution. */
    UNPUBLISHED_BYTES = 256 << 10,
    HELD_BACK_FRACTION = 8,
};

/* A large process takes a while to die. */
#define OOM_DEATH_NS INT64_C(3000000000)

struct run_sampler {
    struct run_members members;
    struct resident_meter *meter;
    struct cgroup cgroup;
    int64_t oom_kills;
    int64_t unexplained_kills, killed_at_ns; /* Kills that no process has been found for. */
    ARRAY(int64_t) victims;                  /* Process ids. */
    uint64_t start_ns;
    int64_t started_at_us;
    int64_t read_at_ns, due_ns, resident_read_at_ns, resident_due_ns;
    int64_t heap_gap_ns, resident_gap_ns;
    int64_t highest_resident_bytes, own_bytes;
    int64_t highest_heap_bytes, heap_at_resident_bytes; /* The second was read with PSS. */
    int64_t resident_cost_ns;
    bool is_moving_near_peak;
    bool has_whole_run, is_incomplete;
};

struct run_sampler *run_sampler_new(const struct run_plan *plan)
{
    struct run_sampler *sampler = xmalloc(sizeof *sampler);
    *sampler = (struct run_sampler){
        .members = {.plan = plan,
                    .tracker = tracker_new(),
                    .lowest_pid = plan->launched_ns ? (pid_t)plan->root_pid : 0},
        .meter = resident_meter_new(plan),
        .cgroup = cgroup_of(plan->launched_ns ? getpid() : (pid_t)plan->root_pid),
        .start_ns = plan->launched_ns ? plan->launched_ns : monotonic_ns(),
        .due_ns = FIRST_READING_NS,
    };
    sampler->started_at_us = unix_time_us(sampler->start_ns);
    sampler->oom_kills = cgroup_oom_kills(&sampler->cgroup);
    return sampler;
}

void run_sampler_free(struct run_sampler *sampler)
{
    if (!sampler)
        return;
    members_free(&sampler->members);
    resident_meter_free(sampler->meter);
    tracker_free(sampler->members.tracker);
    cgroup_free(&sampler->cgroup);
    array_free(&sampler->victims);
    free(sampler);
}

/* What a process shows of its heap, in its header or in its slot. */
struct shown_heap {
    struct heap_point own;
    int64_t inherited_bytes, peak_bytes;
    int64_t lag_bytes;      /* How far the true heap may be from that. */
    int64_t lag_time_bytes; /* How much more may have moved. */
    uint64_t end_ns;        /* Monotonic; or 0. */
    bool has_ended;
};

static struct shown_heap show_header(const struct rec_header *header, int64_t threads)
{
    int64_t released = sane_bytes(header->released_inheritance);
    int64_t time_bytes = (int64_t)(header->time_bytes & INT64_MAX >> 2);
    int64_t held_back = time_bytes / HELD_BACK_FRACTION / (header->resolution | 1);
    int64_t step = header->monitor_pid > 0 ? UNPUBLISHED_BYTES : SMALL_HEAP_STEP_BYTES;
    /* The high-water mark is net of inherited blocks that were freed. */
    bool has_exact_peak = header->exit.time_ns && released == 0;
    return (struct shown_heap){
        .own = {sane_bytes(smaller(header->live_bytes, INT64_MAX - released) + released),
                time_bytes},
        .inherited_bytes = sane_bytes(sane_bytes(header->inherited_bytes) - released),
        .peak_bytes = sane_bytes(keep_policy_added_bytes(header)),
        .lag_bytes =
            sane_bytes((int64_t)header->peak_shortfall_bytes) + (has_exact_peak ? 0 : step),
        .lag_time_bytes = sane_bytes(sane_bytes(held_back + step) * smaller(threads, INT16_MAX)),
        .end_ns = rec_has_ended(header) ? header->start_ns + rec_ending(header).time_ns : 0,
        .has_ended = header->exec != REC_NO_EXEC || rec_has_ended(header)};
}

/* False if the process shows nothing. */
static bool show_heap(const struct enrolled *process, struct shown_heap *shown)
{
    const struct small_heap *slot = process->slot;
    int64_t threads = larger(process->state.threads, 1);
    if (process->header)
        *shown = show_header(process->header, threads);
    if (process->header || !slot)
        return process->header;
    int64_t time_bytes = (int64_t)(slot->time_bytes & INT64_MAX >> 2);
    uint64_t end_ns = slot->end_ns;
    *shown = (struct shown_heap){.own = {sane_bytes(slot->bytes), time_bytes},
                                 .peak_bytes = sane_bytes(slot->peak_bytes),
                                 .lag_bytes = SMALL_HEAP_STEP_BYTES * threads,
                                 .lag_time_bytes = SMALL_HEAP_STEP_BYTES * threads +
                                                   time_bytes / HELD_BACK_FRACTION,
                                 .end_ns = end_ns,
                                 .has_ended = end_ns != 0};
    return slot->start_ns == process->start_ns;
}

/* 0 unless it lies within the run: a program may have a clock of its own. */
static int64_t time_in_run(const struct run_sampler *sampler, uint64_t monotonic_time_ns)
{
    int64_t time_ns = (int64_t)(monotonic_time_ns - sampler->start_ns);
    return time_ns > 0 && monotonic_time_ns <= monotonic_ns() ? time_ns : 0;
}

static void read_heap(struct run_sampler *sampler, struct enrolled *process)
{
    struct process_reading *reading = &process->reading;
    bool has_gone = members_has_gone(process);
    if (has_gone && !process->header) { /* It may have got a file since the last look. */
        char *path = discovery_path(sampler->members.plan, process->pid);
        if (!process->is_elsewhere)
            members_meet(&sampler->members, path);
        free(path);
    }
    const struct rec_header *header = process->header;
    struct member *member = tracker_member(sampler->members.tracker, process->member);
    int64_t before = larger(process->previous.own_bytes, 0);
    int64_t earlier =
        process->earlier_peak_bytes > member->peak_bytes ? process->earlier_peak_bytes : 0;
    *reading = (struct process_reading){.member = process->member,
                                        .own_bytes = UNMEASURED,
                                        .resident_bytes = reading->resident_bytes,
                                        .has_ended = has_gone};
    struct shown_heap shown;
    process->lowest_bytes = 0;
    if (!show_heap(process, &shown)) {
        reading->ceiling_bytes = larger(before, members_unshown_bytes(&sampler->members));
        return;
    }
    if (header) {
        sampler->is_incomplete |= header->stop != REC_NOT_STOPPED || header->bypassed_by[0];
        if (header->peak_rss)
            member->peak_rss_bytes =
                larger(member->peak_rss_bytes, sane_bytes((int64_t)header->peak_rss));
    }
    int64_t peak = larger(shown.peak_bytes, shown.own.bytes);
    process->heap = shown.own;
    process->peak_bytes = larger(peak, process->earlier_peak_bytes);
    shown.own.time_bytes += shown.lag_time_bytes;
    struct heap_bounds bounds = heap_between(process->previous_heap, shown.own, peak);
    int64_t highest =
        larger(peak > member->peak_bytes ? peak : bounds.highest, larger(before, earlier));
    reading->ceiling_bytes = highest + shown.lag_bytes;
    reading->most_bytes = process->peak_bytes + shown.lag_bytes;
    if (member->peak_bytes == UNMEASURED && !process->earlier_peak_bytes)
        reading->began_ns = time_in_run(sampler, process->start_ns);
    reading->ended_ns = time_in_run(sampler, shown.end_ns);
    bool holds = !has_gone && !shown.has_ended;
    if (!holds && process->previous.own_bytes == 0 && process->peak_bytes == member->peak_bytes &&
        process->heap.time_bytes == process->previous_heap.time_bytes)
        reading->ceiling_bytes = 0; /* It had ended by the previous reading. */
    process->lowest_bytes = holds ? larger(bounds.lowest - shown.lag_bytes, 0) : 0;
    reading->is_over = !holds;
    reading->own_bytes = holds ? shown.own.bytes : 0;
    reading->floor_bytes = larger(reading->own_bytes - shown.lag_bytes, 0);
    reading->inherited_bytes = holds ? shown.inherited_bytes : 0;
}

/* The caller frees it. */
static struct process_reading *copy_readings(const struct run_members *members)
{
    struct process_reading *readings = xcalloc(members->processes.count, sizeof *readings);
    for (size_t i = 0; i < members->processes.count; i++)
        readings[i] = members->processes.items[i].reading;
    return readings;
}

/* Returns their total. One process may free, and the next allocate, while they are read in turn.
 * So each is read twice, and is sure to have held the lower amount between the two rounds. */
static int64_t read_heaps(struct run_sampler *sampler)
{
    struct run_members *members = &sampler->members;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < members->processes.count; i++) {
            struct process_reading first = members->processes.items[i].reading;
            read_heap(sampler, &members->processes.items[i]);
            struct process_reading *reading = &members->processes.items[i].reading;
            if (round > 0 && first.own_bytes != UNMEASURED) {
                reading->own_bytes = smaller(reading->own_bytes, first.own_bytes);
                reading->floor_bytes = smaller(reading->floor_bytes, first.floor_bytes);
            }
        }
    }
    struct process_reading *readings = copy_readings(members);
    int64_t total = tracker_heap_total(members->tracker, readings, members->processes.count);
    free(readings);
    return total;
}

/* Gives each process's profile a snapshot of this very moment, unless it has one of this state. */
static void take_snapshots(const struct run_sampler *sampler, int64_t now_ns)
{
    for (size_t i = 0; i < sampler->members.processes.count; i++) {
        struct enrolled *process = &sampler->members.processes.items[i];
        struct rec_header *header = process->header;
        uint64_t time_ns = sampler->start_ns + (uint64_t)now_ns;
        if (!header || process->mapped_bytes == REC_HEADER_SIZE || header->paused ||
            process->reading.own_bytes <= 0 || header->start_ns < sampler->start_ns ||
            header->start_ns > time_ns)
            continue;
        int64_t change = llabs(process->heap.bytes - process->snapped.bytes);
        if (process->snapshots < FREE_SNAPSHOTS
                ? change == 0 && process->heap.time_bytes == process->snapped.time_bytes
                : change <= process->heap.bytes / NEW_HEIGHT_FRACTION ||
                      epoch_now(header) > header->epoch_capacity / 2)
            continue;
        time_ns -= header->start_ns;
        epoch_close(header, time_ns, time_ns, EPOCH_AT_RUN_PEAK);
        process->snapped = process->heap;
        process->snapshots++;
    }
}

static void read_resident(struct run_sampler *sampler, int64_t now_ns)
{
    struct resident_total total = resident_read(sampler->meter, &sampler->members);
    tracker_bound_resident(sampler->members.tracker, total.floor_bytes, total.ceiling_bytes);
    if (total.bytes > sampler->highest_resident_bytes) {
        sampler->highest_resident_bytes = total.bytes;
        sampler->own_bytes = total.own_bytes;
    }
    int64_t highest = sampler->highest_resident_bytes;
    sampler->is_moving_near_peak =
        total.ceiling_bytes > highest / 4 * 3 && total.growth_bytes > highest / NEW_HEIGHT_FRACTION;
    sampler->resident_gap_ns =
        larger(sampler->resident_gap_ns, now_ns - sampler->resident_read_at_ns);
    sampler->resident_read_at_ns = now_ns;
}

/* A process that peaked between two readings gets a moment of its own, in which each of the others
 * has the lower of its two readings. So the run's peak is never below one process's. Returns that
 * moment's readings, which the caller frees; or NULL. */
static struct process_reading *guess_spike(struct run_sampler *sampler)
{
    struct run_members *members = &sampler->members;
    const struct enrolled *processes = members->processes.items, *spiked = NULL;
    size_t count = members->processes.count;
    for (const struct enrolled *at = processes; at < processes + count; at++)
        if (at->peak_bytes > tracker_member(members->tracker, at->member)->peak_bytes &&
            at->peak_bytes > at->reading.own_bytes + SMALL_HEAP_STEP_BYTES &&
            (!spiked || at->peak_bytes > spiked->peak_bytes))
            spiked = at;
    /* What `top` finds at its first reading may be from any time before. */
    if (!spiked || (!members->plan->launched_ns && !sampler->read_at_ns))
        return NULL;
    struct process_reading *readings = copy_readings(members);
    for (size_t i = 0; i < count; i++) {
        struct process_reading *reading = &readings[i];
        const struct process_reading *earlier = &processes[i].previous;
        bool is_spiked = &processes[i] == spiked;
        reading->own_bytes =
            is_spiked ? spiked->peak_bytes : smaller(reading->own_bytes, earlier->own_bytes);
        reading->floor_bytes = is_spiked ? spiked->peak_bytes : processes[i].lowest_bytes;
        reading->is_guessed = true;
        reading->resident_bytes = smaller(reading->resident_bytes, earlier->resident_bytes);
        reading->has_ended &= !is_spiked;
        reading->is_over &= !is_spiked;
    }
    return readings;
}

static void count_kills(struct run_sampler *sampler, int64_t now_ns)
{
    int64_t kills = cgroup_oom_kills(&sampler->cgroup);
    if (now_ns - sampler->killed_at_ns > OOM_DEATH_NS)
        sampler->unexplained_kills = 0;
    if (sampler->oom_kills != UNMEASURED && kills > sampler->oom_kills) {
        sampler->unexplained_kills += kills - sampler->oom_kills;
        sampler->killed_at_ns = now_ns;
    }
    sampler->oom_kills = kills;
}

/* The kernel does not say whom it killed. It is taken to be a process that died at that time,
 * neither through exit nor of another signal. */
static void note_death(struct run_sampler *sampler, const struct enrolled *process,
                       bool may_be_first)
{
    const struct rec_header *header = process->header;
    bool is_first = process->pid == sampler->members.plan->root_pid;
    bool was_killed =
        is_first ? may_be_first
                 : header && header->exec == REC_NO_EXEC && header->exit.how == REC_RUNNING &&
                       (header->reaped.how == REC_RUNNING ||
                        (header->reaped.how == REC_SIGNALLED && header->reaped.status == SIGKILL));
    if (!was_killed || sampler->unexplained_kills == 0)
        return;
    sampler->unexplained_kills--;
    tracker_member(sampler->members.tracker, process->member)->oom_killed = true;
    array_push(&sampler->victims, process->pid);
}

/* A new height of the heap is read with PSS and titles, so that all its figures are of one time. */
static void observe(struct run_sampler *sampler, bool is_resident_due)
{
    struct run_members *members = &sampler->members;
    int64_t known = sampler->heap_at_resident_bytes,
            total = is_resident_due ? 0 : read_heaps(sampler);
    bool reads_resident = is_resident_due || total > known + known / NEW_HEIGHT_FRACTION;
    int64_t before_ns = busy_ns() - members->meeting_ns;
    if (reads_resident) {
        resident_count_faults(sampler->meter, members);
        total = read_heaps(sampler);
    }
    int64_t now_ns = (int64_t)(monotonic_ns() - sampler->start_ns);
    size_t count = members->processes.count;
    struct process_reading *spike = guess_spike(sampler);
    int64_t highest = larger(total, spike ? tracker_heap_total(members->tracker, spike, count) : 0);
    if (highest >= sampler->highest_heap_bytes && count > 1)
        take_snapshots(sampler, now_ns);
    sampler->highest_heap_bytes = larger(sampler->highest_heap_bytes, highest);
    for (size_t i = 0; i < count; i++) /* Before more are enrolled, or go on to a new image. */
        members->processes.items[i].previous_heap = members->processes.items[i].heap;
    sampler->resident_cost_ns = 0;
    if (reads_resident) {
        read_resident(sampler, now_ns);
        sampler->heap_at_resident_bytes = larger(known, total);
        sampler->resident_cost_ns = busy_ns() - members->meeting_ns - before_ns;
    }
    if (spike)
        tracker_observe(members->tracker, (sampler->read_at_ns + now_ns) / 2, spike, count);
    free(spike);
    struct process_reading *readings = copy_readings(members);
    tracker_observe(members->tracker, now_ns, readings, count);
    free(readings);
    for (size_t i = 0; i < count; i++) {
        struct enrolled *process = &members->processes.items[i];
        struct member *member = tracker_member(members->tracker, process->member);
        process->previous = process->reading;
        if (process->reading.own_bytes != UNMEASURED)
            member->peak_bytes = larger(member->peak_bytes, process->peak_bytes);
    }
    sampler->heap_gap_ns = larger(sampler->heap_gap_ns, now_ns - sampler->read_at_ns);
    sampler->read_at_ns = now_ns;
}

/* The first process stays until the launcher has said how it ended. */
static void take_reading(struct run_sampler *sampler, bool reads_resident)
{
    struct run_members *members = &sampler->members;
    observe(sampler, reads_resident);
    count_kills(sampler, sampler->read_at_ns);
    for (size_t i = members->processes.count; i-- > 0;) {
        struct enrolled *process = &members->processes.items[i];
        if (process->pid == members->plan->root_pid) {
            /* A monitor that replaces a dead one has missed the recordings that went meanwhile. */
            const struct rec_header *header = process->header;
            sampler->has_whole_run |=
                !process->reading.has_ended || (header && !header->monitor_pid);
        } else if (process->reading.has_ended) {
            note_death(sampler, process, false);
            resident_note_departure(sampler->meter, process);
            members_remove(members, i);
        }
    }
}

void run_sampler_meet(struct run_sampler *sampler, const char *path)
{
    members_meet(&sampler->members, path);
}

void run_sampler_read(struct run_sampler *sampler)
{
    members_extend(&sampler->members);
    take_reading(sampler, true);
}

uint64_t run_sampler_tick(struct run_sampler *sampler)
{
    int64_t now_ns = (int64_t)(monotonic_ns() - sampler->start_ns);
    if (now_ns < sampler->due_ns)
        return (uint64_t)(sampler->due_ns - now_ns);
    /* Meeting a process costs only once. A rest for that would miss what follows a burst. */
    int64_t before_ns = busy_ns() - sampler->members.meeting_ns;
    members_extend(&sampler->members);
    take_reading(sampler, now_ns >= sampler->resident_due_ns);
    int64_t cost_ns = busy_ns() - sampler->members.meeting_ns - before_ns;
    bool is_lone = sampler->members.processes.count <= 1;
    /* The range is only as narrow as what moves between two readings near the highest total. */
    bool is_urgent = sampler->is_moving_near_peak && !is_lone;
    int64_t resident_ns = sampler->resident_cost_ns;
    if (resident_ns > 0)
        sampler->resident_due_ns =
            sampler->read_at_ns + resident_ns * (is_urgent ? IDLE_PER_BUSY / 2 : IDLE_PER_BUSY);
    int64_t gap_ns = is_urgent ? 0 : now_ns / (is_lone ? LONE_READINGS_PER_RUN : READINGS_PER_RUN);
    int64_t rest_ns =
        larger((cost_ns - resident_ns) * IDLE_PER_BUSY, resident_ns * IDLE_PER_BUSY_AT_HEIGHT);
    gap_ns = larger(smaller(larger(gap_ns, SHORTEST_GAP_NS), LONGEST_GAP_NS), rest_ns);
    sampler->due_ns = sampler->read_at_ns + gap_ns;
    return (uint64_t)gap_ns;
}

void run_sampler_close(struct run_sampler *sampler, bool first_was_killed)
{
    /* The files of a run too short for a reading tell more than one late reading would. */
    if (!sampler->read_at_ns && monotonic_ns() - sampler->start_ns < LONGEST_GAP_NS / 2)
        return;
    run_sampler_read(sampler);
    for (size_t i = 0; i < sampler->members.processes.count; i++)
        if (sampler->members.processes.items[i].pid == sampler->members.plan->root_pid)
            note_death(sampler, &sampler->members.processes.items[i], first_was_killed);
}

struct whole_run *run_sampler_result(const struct run_sampler *sampler)
{
    struct whole_run *run =
        tracker_result(sampler->members.tracker,
                       sampler->members.plan->launched_ns ? TITLES_AT_PEAK : TITLES_OF_NOW);
    run->started_at_us = sampler->started_at_us;
    run->heap_gap_ns = sampler->heap_gap_ns;
    run->resident_gap_ns = sampler->resident_gap_ns;
    run->own_bytes = sampler->own_bytes;
    run->sampled = sampler->members.plan->options.sample_bytes > 0;
    run->complete = !sampler->is_incomplete;
    return run;
}

int64_t run_sampler_limit_bytes(const struct run_sampler *sampler)
{
    return sampler->cgroup.limit_bytes;
}

void run_sampler_annotate(const struct run_sampler *sampler, struct profile *profile)
{
    int64_t limit = profile->memory_limit_bytes = sampler->cgroup.limit_bytes;
    for (size_t i = 0; i < sampler->victims.count; i++) {
        if (sampler->victims.items[i] != profile->pid)
            continue;
        profile_warn(profile, "oom_killed", 1,
                     "the OOM killer probably ended this process: its cgroup%s%s counted a kill in "
                     "the 3 s before it died, though the kernel does not say of which process",
                     limit == UNMEASURED ? "" : " of ",
                     limit == UNMEASURED ? "" : text_bytes(limit).text);
    }
    if (profile->pid != sampler->members.plan->root_pid || !sampler->has_whole_run)
        return;
    struct whole_run *run = run_sampler_result(sampler);
    if (run->process_count > 1)
        profile->whole_run = run;
    else
        whole_run_free(run);
}
