#include "analyzer/whole_run/sampler.h"

#include <signal.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/cgroup.h"
#include "analyzer/whole_run/members.h"
#include "common/keep_policy.h"
#include "common/system_call.h"

enum {
    FIRST_READING_NS = 4000000, /* A run that is over by then pays nothing. */
    SHORTEST_GAP_NS = 4000000,
    LONGEST_GAP_NS = 50000000,
    READINGS_PER_RUN = 200,
    LONE_READINGS_PER_RUN = 10,
    IDLE_PER_BUSY = 25,
    /* How far a thread may move before its header is told, and the share of time_bytes that it
     * holds back for each unit of resolution. */
    UNPUBLISHED_BYTES = 256 << 10,
    HELD_BACK_FRACTION = 8,
};

/* A large process takes a while to die. */
#define OOM_DEATH_NS INT64_C(3000000000)

struct run_sampler {
    struct run_members members;
    struct cgroup cgroup;
    int64_t oom_kills;
    int64_t unexplained_kills, killed_at_ns; /* Kills that no process has been found for. */
    ARRAY(int64_t) victims;                  /* Process ids. */
    uint64_t start_ns;
    int64_t started_at_us;
    int64_t read_at_ns, due_ns, resident_read_at_ns, resident_due_ns;
    int64_t heap_gap_ns, resident_gap_ns;
    int64_t highest_resident_bytes, own_bytes;
    bool saw_first_running, is_incomplete;
};

struct run_sampler *run_sampler_new(const struct run_plan *plan)
{
    struct run_sampler *sampler = xmalloc(sizeof *sampler);
    *sampler = (struct run_sampler){
        .members = {.plan = plan,
                    .tracker = tracker_new(),
                    .lowest_pid = plan->launched_ns ? (pid_t)plan->root_pid : 0},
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
    tracker_free(sampler->members.tracker);
    cgroup_free(&sampler->cgroup);
    array_free(&sampler->victims);
    free(sampler);
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* The program can write to its header, so no figure there is trusted to be of a sane size. */
static int64_t sane(int64_t bytes)
{
    return smaller(larger(bytes, 0), INT64_C(1) << 44);
}

/* Returns what massline itself adds, which is taken to be shared as the rest of its kind is. */
static int64_t read_resident(struct run_sampler *sampler, struct enrolled *process)
{
    struct shared_memory memory = {0};
    process->reading.resident_bytes = 0;
    if (process->is_elsewhere || !process_read_state(process->pid, &process->state) ||
        !process_read_pss(process->pid, &process->state, &memory))
        return 0;
    char *title = process_title(process->pid, &process->state);
    if (title)
        tracker_name(sampler->members.tracker, process->member, title);
    free(title);
    const struct rec_header *header = process->header;
    int64_t own = 0;
    if (header && header->exec == REC_NO_EXEC)
        own = (int64_t)((double)sane((int64_t)header->own_anonymous) * memory.anonymous_share +
                        (double)sane((int64_t)header->own_file) * memory.file_share);
    own = smaller(own, memory.bytes);
    process->reading.resident_bytes = memory.bytes - own;
    return own;
}

static void read_all_resident(struct run_sampler *sampler, int64_t now_ns)
{
    int64_t before_ns = busy_ns(), total = 0, own = 0;
    for (size_t i = 0; i < sampler->members.processes.count; i++) {
        own += read_resident(sampler, &sampler->members.processes.items[i]);
        total += sampler->members.processes.items[i].reading.resident_bytes;
    }
    if (total > sampler->highest_resident_bytes) {
        sampler->highest_resident_bytes = total;
        sampler->own_bytes = own;
    }
    sampler->resident_gap_ns =
        larger(sampler->resident_gap_ns, now_ns - sampler->resident_read_at_ns);
    sampler->resident_read_at_ns = now_ns;
    sampler->resident_due_ns = now_ns + (busy_ns() - before_ns) * IDLE_PER_BUSY;
}

/* Until a second process appears, the first one's RSS is free, and its page tables are left alone.
 */
static void take_lone_rss(struct run_sampler *sampler, int64_t now_ns)
{
    struct enrolled *process = sampler->members.processes.items;
    if (sampler->members.processes.count > 0 && process->header)
        process->reading.resident_bytes = sane(
            (int64_t)(process->header->latest.rss_anonymous + process->header->latest.rss_file));
    sampler->resident_gap_ns =
        larger(sampler->resident_gap_ns, now_ns - sampler->resident_read_at_ns);
    sampler->resident_read_at_ns = now_ns;
}

/* Returns the new height of a peak of its own that it has since left; else 0. */
static int64_t read_heap(struct run_sampler *sampler, struct enrolled *process)
{
    struct process_reading *reading = &process->reading;
    const struct rec_header *header = process->header;
    int64_t before = larger(reading->own_bytes, 0);
    *reading = (struct process_reading){.member = process->member,
                                        .own_bytes = UNMEASURED,
                                        .resident_bytes = reading->resident_bytes,
                                        .has_ended = members_has_gone(process)};
    if (!header)
        return 0;
    sampler->is_incomplete |= header->stop != REC_NOT_STOPPED || header->bypassed_by[0];
    int64_t released = sane(header->released_inheritance);
    int64_t now = sane(smaller(header->live_bytes, INT64_MAX - released) + released);
    struct member *member = tracker_member(sampler->members.tracker, process->member);
    int64_t peak = larger(sane(keep_policy_added_bytes(header)), now);
    int64_t spike = peak > larger(member->peak_bytes, 0) ? peak : 0;
    member->peak_bytes = larger(member->peak_bytes, peak);
    if (header->peak_rss)
        member->peak_rss_bytes = larger(member->peak_rss_bytes, sane((int64_t)header->peak_rss));

    /* To go from one height to another by way of a third, so many bytes must move. */
    uint64_t time_bytes = header->time_bytes;
    uint64_t held_back = time_bytes / HELD_BACK_FRACTION / (header->resolution | 1);
    int64_t moved = sane(
        (int64_t)(time_bytes - process->time_bytes +
                  (held_back + UNPUBLISHED_BYTES) * (uint64_t)larger(process->state.threads, 1)));
    process->time_bytes = time_bytes;
    reading->ceiling_bytes =
        larger(smaller((before + now + moved) / 2, peak), larger(spike, larger(before, now)));
    bool holds = !reading->has_ended && header->exec == REC_NO_EXEC && !rec_has_ended(header);
    reading->own_bytes = reading->floor_bytes = holds ? now : 0;
    reading->inherited_bytes = holds ? sane(sane(header->inherited_bytes) - released) : 0;
    return spike > reading->own_bytes + UNPUBLISHED_BYTES ? spike : 0;
}

/* A process that peaked between two readings gets a moment of its own, in which each of the others
 * has the lower of its two readings. So the run's peak is never below one process's. */
static void observe_spike(struct run_sampler *sampler, int64_t time_ns,
                          struct process_reading *earlier, size_t spiked, int64_t bytes)
{
    const struct enrolled *processes = sampler->members.processes.items;
    for (size_t i = 0; i < sampler->members.processes.count; i++) {
        struct process_reading reading = processes[i].reading;
        reading.own_bytes = i == spiked ? bytes : smaller(reading.own_bytes, earlier[i].own_bytes);
        reading.floor_bytes = i == spiked ? bytes : 0;
        reading.is_guessed = true;
        reading.resident_bytes = smaller(reading.resident_bytes, earlier[i].resident_bytes);
        reading.has_ended &= i != spiked;
        earlier[i] = reading;
    }
    tracker_observe(sampler->members.tracker, time_ns, earlier, sampler->members.processes.count);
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

static void observe(struct run_sampler *sampler, int64_t now_ns, bool reads_resident)
{
    struct run_members *members = &sampler->members;
    size_t count = members->processes.count, spiked = 0;
    struct process_reading *readings = xcalloc(count, sizeof *readings);
    for (size_t i = 0; i < count; i++)
        readings[i] = members->processes.items[i].reading;
    if (count <= 1)
        take_lone_rss(sampler, now_ns);
    else if (reads_resident)
        read_all_resident(sampler, now_ns);
    int64_t highest_spike = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t spike = read_heap(sampler, &members->processes.items[i]);
        spiked = spike > highest_spike ? i : spiked;
        highest_spike = larger(spike, highest_spike);
    }
    if (highest_spike > 0)
        observe_spike(sampler, (sampler->read_at_ns + now_ns) / 2, readings, spiked, highest_spike);
    for (size_t i = 0; i < count; i++)
        readings[i] = members->processes.items[i].reading;
    tracker_observe(members->tracker, now_ns, readings, count);
    free(readings);
    sampler->heap_gap_ns = larger(sampler->heap_gap_ns, now_ns - sampler->read_at_ns);
    sampler->read_at_ns = now_ns;
}

/* The first process stays until the launcher has said how it ended. */
static void take_reading(struct run_sampler *sampler, bool reads_resident)
{
    struct run_members *members = &sampler->members;
    int64_t now_ns = (int64_t)(monotonic_ns() - sampler->start_ns);
    observe(sampler, now_ns, reads_resident);
    count_kills(sampler, now_ns);
    for (size_t i = members->processes.count; i-- > 0;) {
        const struct enrolled *process = &members->processes.items[i];
        if (process->pid == members->plan->root_pid) {
            sampler->saw_first_running |= !process->reading.has_ended;
        } else if (process->reading.has_ended) {
            note_death(sampler, process, false);
            members_remove(members, i);
        }
    }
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
    bool reads_resident = now_ns >= sampler->resident_due_ns;
    int64_t before_ns = busy_ns();
    /* Meeting a process costs only once. A rest for that would miss what follows a burst. */
    before_ns += members_extend(&sampler->members);
    take_reading(sampler, reads_resident);
    bool is_lone = sampler->members.processes.count <= 1;
    int64_t gap_ns = now_ns / (is_lone ? LONE_READINGS_PER_RUN : READINGS_PER_RUN);
    int64_t rest_ns = (busy_ns() - before_ns) * IDLE_PER_BUSY;
    if (reads_resident && !is_lone) /* That part has a rest of its own. */
        rest_ns -= sampler->resident_due_ns - sampler->read_at_ns;
    gap_ns = larger(smaller(larger(gap_ns, SHORTEST_GAP_NS), LONGEST_GAP_NS), rest_ns);
    sampler->due_ns = sampler->read_at_ns + gap_ns;
    return (uint64_t)gap_ns;
}

void run_sampler_close(struct run_sampler *sampler, bool first_was_killed)
{
    if (!sampler->saw_first_running)
        return;
    run_sampler_read(sampler);
    for (size_t i = 0; i < sampler->members.processes.count; i++)
        if (sampler->members.processes.items[i].pid == sampler->members.plan->root_pid)
            note_death(sampler, &sampler->members.processes.items[i], first_was_killed);
}

struct whole_run *run_sampler_result(const struct run_sampler *sampler)
{
    struct whole_run *run = tracker_result(sampler->members.tracker);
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
    if (profile->pid != sampler->members.plan->root_pid || !sampler->saw_first_running)
        return;
    struct whole_run *run = run_sampler_result(sampler);
    if (run->process_count > 1)
        profile->whole_run = run;
    else
        whole_run_free(run);
}
