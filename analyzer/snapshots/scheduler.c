#include "analyzer/snapshots/scheduler.h"

#include <string.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/cgroup.h"
#include "analyzer/snapshots/files.h"
#include "analyzer/snapshots/rotation.h"
#include "common/system_call.h"

enum {
    KEPT_FOR_EACH_THRESHOLD = 5,
    REARMING_PERCENT = 80, /* A threshold can fire again once memory is below this part of it. */
    LEAST_ALLOWED_BYTES = 1 << 20,
    RETRY_NS = 1000000000,
    LIMIT_LIFE_NS = 1000000000, /* Limits can be changed, and processes moved. */
};

enum threshold_state { THRESHOLD_ARMED, THRESHOLD_DUE, THRESHOLD_FIRED };

struct process {
    uint64_t serial;
    pid_t pid;
    struct recording *recording; /* NULL unless it has been offered in this round. */
    int64_t rss_bytes, cgroup_bytes;
    struct cgroup cgroup;
    uint64_t cgroup_due_ns, timer_due_ns;
    uint64_t retry_ns; /* After a failure, its thresholds wait until then. */
    int last_number;   /* -1 before the folder has been looked at. */
    enum threshold_state thresholds[OPTION_LIST_LIMIT];
};

/* One snapshot, which may take several tries. */
struct job {
    uint64_t process; /* Its serial number; 0 for no job. */
    int threshold;    /* Or BY_TIME. */
    char *label;
    struct snapshot_names names;
    struct snapshot_writer writer;
    const char *why_nameless; /* NULL while it is to have names. */
    bool has_made_room;
    uint64_t start_ns;
};

struct scheduler {
    struct scheduler_setup setup;
    char *folder; /* Empty, or ends in a slash. */
    ARRAY(struct process) processes;
    uint64_t serials;
    uint64_t rested_ns; /* Timed snapshots wait until then, and so take half the time at most. */
    struct job job;
    struct rotation rotation;
    bool is_failing;
};

static struct snapshot_threshold threshold_at(const struct snapshot_schedule *schedule,
                                              size_t index)
{
    struct snapshot_threshold threshold;
    snapshot_threshold_parse(schedule->thresholds.items[index], &threshold);
    return threshold;
}

bool schedule_suits_process(const struct snapshot_schedule *schedule, pid_t pid,
                            struct error *error)
{
    for (size_t i = 0; i < schedule->thresholds.count; i++) {
        if (threshold_at(schedule, i).bytes)
            continue;
        struct cgroup cgroup = cgroup_of(pid);
        cgroup_free(&cgroup);
        if (cgroup.limit_bytes != UNMEASURED)
            return true;
        error_set(error,
                  "--snapshot-at=%s is a percentage of the cgroup's memory limit, but no cgroup "
                  "above the process has one",
                  schedule->thresholds.items[i]);
        error->hint = "give a size, as in --snapshot-at=2GiB";
        return false;
    }
    return true;
}

struct scheduler *scheduler_new(const struct scheduler_setup *setup)
{
    struct scheduler *scheduler = xcalloc(1, sizeof *scheduler);
    scheduler->setup = *setup;
    scheduler->folder = setup->folder ? concat(setup->folder, "/", NULL) : xstrdup("");
    return scheduler;
}

static uint64_t interval_ns(const struct scheduler *scheduler)
{
    return (uint64_t)(scheduler->setup.schedule->every_seconds * 1e9);
}

static struct process *process_with_pid(struct scheduler *scheduler, pid_t pid)
{
    for (size_t i = 0; i < scheduler->processes.count; i++)
        if (scheduler->processes.items[i].pid == pid)
            return &scheduler->processes.items[i];
    bool is_timed = scheduler->setup.schedule->every_seconds > 0;
    struct process process = {.serial = ++scheduler->serials,
                              .pid = pid,
                              .timer_due_ns =
                                  is_timed ? monotonic_ns() + interval_ns(scheduler) : UINT64_MAX,
                              .last_number = -1};
    array_push(&scheduler->processes, process);
    return &scheduler->processes.items[scheduler->processes.count - 1];
}

/* It is the whole cgroup that meets the limit, so its other processes count too. Workers mostly
 * share one, which is then read once in a round. */
static void read_cgroup(const struct scheduler *scheduler, struct process *process)
{
    if (monotonic_ns() >= process->cgroup_due_ns) {
        cgroup_free(&process->cgroup);
        process->cgroup = cgroup_of(process->pid);
        process->cgroup_due_ns = monotonic_ns() + LIMIT_LIFE_NS;
    }
    const char *path = process->cgroup.stat_path;
    for (size_t i = 0; path && i < scheduler->processes.count; i++) {
        const struct process *other = &scheduler->processes.items[i];
        if (other != process && other->recording && other->cgroup.stat_path &&
            strcmp(other->cgroup.stat_path, path) == 0) {
            process->cgroup_bytes = other->cgroup_bytes;
            return;
        }
    }
    process->cgroup_bytes = cgroup_resident_bytes(&process->cgroup);
}

static int64_t level_bytes(const struct process *process, struct snapshot_threshold threshold)
{
    return !threshold.bytes && process->cgroup_bytes > process->rss_bytes ? process->cgroup_bytes
                                                                          : process->rss_bytes;
}

void scheduler_offer(struct scheduler *scheduler, struct recording *recording)
{
    const struct snapshot_schedule *schedule = scheduler->setup.schedule;
    const struct rec_gauges *gauges = &recording->header->latest;
    struct process *process = process_with_pid(scheduler, recording->pid);
    process->recording = recording;
    process->rss_bytes = (int64_t)(gauges->rss_anonymous + gauges->rss_file);
    bool is_cgroup_read = false;
    for (size_t i = 0; i < schedule->thresholds.count; i++) {
        struct snapshot_threshold threshold = threshold_at(schedule, i);
        double bytes = (double)threshold.bytes;
        if (!threshold.bytes) {
            if (!is_cgroup_read)
                read_cgroup(scheduler, process);
            is_cgroup_read = true;
            if (process->cgroup.limit_bytes == UNMEASURED)
                continue;
            bytes = (double)process->cgroup.limit_bytes * threshold.percent / 100;
        }
        double level = (double)level_bytes(process, threshold);
        if (level < bytes * REARMING_PERCENT / 100)
            process->thresholds[i] = THRESHOLD_ARMED;
        else if (level >= bytes && process->thresholds[i] == THRESHOLD_ARMED)
            process->thresholds[i] = THRESHOLD_DUE;
    }
}

static char *describe_crossing(const struct snapshot_schedule *schedule,
                               const struct process *process, size_t index)
{
    struct snapshot_threshold threshold = threshold_at(schedule, index);
    int64_t level = level_bytes(process, threshold);
    return concat("--snapshot-at=", schedule->thresholds.items[index], ": ", text_bytes(level).text,
                  level > process->rss_bytes ? " resident in the cgroup" : " resident",
                  threshold.bytes ? NULL : ", of ", text_bytes(process->cgroup.limit_bytes).text,
                  NULL);
}

/* A threshold is urgent, and the largest process the most telling. */
static bool choose_by_threshold(struct scheduler *scheduler)
{
    const struct snapshot_schedule *schedule = scheduler->setup.schedule;
    struct process *chosen = NULL;
    size_t index = 0;
    for (size_t p = 0; p < scheduler->processes.count; p++) {
        struct process *process = &scheduler->processes.items[p];
        if (!process->recording || monotonic_ns() < process->retry_ns)
            continue;
        for (size_t i = 0; i < schedule->thresholds.count; i++) {
            if (process->thresholds[i] == THRESHOLD_DUE &&
                (!chosen || process->rss_bytes > chosen->rss_bytes)) {
                chosen = process;
                index = i;
            }
        }
    }
    if (!chosen)
        return false;
    chosen->thresholds[index] = THRESHOLD_FIRED;
    scheduler->job = (struct job){.process = chosen->serial,
                                  .threshold = (int)index,
                                  .label = describe_crossing(schedule, chosen, index)};
    return true;
}

static void choose_by_time(struct scheduler *scheduler)
{
    uint64_t now = monotonic_ns();
    struct process *chosen = NULL;
    for (size_t i = 0; now >= scheduler->rested_ns && i < scheduler->processes.count; i++) {
        struct process *process = &scheduler->processes.items[i];
        if (process->recording && process->timer_due_ns <= (chosen ? chosen->timer_due_ns : now))
            chosen = process;
    }
    if (!chosen)
        return;
    uint64_t interval = interval_ns(scheduler);
    chosen->timer_due_ns += ((now - chosen->timer_due_ns) / interval + 1) * interval;
    scheduler->job =
        (struct job){.process = chosen->serial,
                     .threshold = BY_TIME,
                     .label = concat("every ", text_duration((int64_t)interval).text, NULL)};
}

/* The job's process is remembered for as long as the job lasts. */
static struct process *process_of_job(const struct scheduler *scheduler)
{
    struct process *process = scheduler->processes.items;
    while (process->serial != scheduler->job.process)
        process++;
    return process;
}

static const char *unless_none(const char *option, const char *name)
{
    return option && strcmp(option, "none") == 0 ? NULL : name;
}

static const char *massif_of_job(const struct scheduler *scheduler)
{
    return unless_none(scheduler->setup.massif_out_file, scheduler->job.names.massif);
}

static const char *json_of_job(const struct scheduler *scheduler)
{
    return unless_none(scheduler->setup.json_out_file, scheduler->job.names.json);
}

static void end_job(struct scheduler *scheduler)
{
    struct job *job = &scheduler->job;
    uint64_t now = monotonic_ns();
    if (job->start_ns)
        scheduler->rested_ns = now + (now - job->start_ns);
    snapshot_names_release(&job->names);
    free(job->label);
    *job = (struct job){0};
}

/* A full disk may last for days, so only the first of a row of failures is told. */
static void fail_job(struct scheduler *scheduler, const char *cause)
{
    struct process *process = process_of_job(scheduler);
    int threshold = scheduler->job.threshold;
    if (!scheduler->is_failing)
        notice("warning: no snapshot of process %d (%s): %s; later ones will be tried",
               (int)process->pid, scheduler->job.label, cause);
    scheduler->is_failing = true;
    if (threshold != BY_TIME && process->thresholds[threshold] == THRESHOLD_FIRED) {
        process->thresholds[threshold] = THRESHOLD_DUE;
        process->retry_ns = monotonic_ns() + RETRY_NS;
    }
    end_job(scheduler);
}

static void keep_files(struct scheduler *scheduler)
{
    const struct job *job = &scheduler->job;
    const char *massif = massif_of_job(scheduler), *json = json_of_job(scheduler);
    bool is_timed = job->threshold == BY_TIME;
    process_of_job(scheduler)->last_number = job->names.number;
    rotation_add(&scheduler->rotation, job->process, job->threshold, massif, json,
                 is_timed ? (size_t)scheduler->setup.schedule->keep : KEPT_FOR_EACH_THRESHOLD);
    if (job->why_nameless)
        notice("warning: '%s' has no names, as %s; 'massline symbolize' adds them",
               json ? json : massif, job->why_nameless);
    if (scheduler->is_failing ||
        (is_timed ? scheduler->setup.tells_of_timed : scheduler->setup.tells_of_thresholds))
        notice("wrote %s (%s)", json ? json : massif, job->label);
    scheduler->is_failing = false;
    end_job(scheduler);
}

/* Leaves the job in place, with no writer, if another try may do better. */
static void collect(struct scheduler *scheduler, bool is_last)
{
    struct job *job = &scheduler->job;
    struct snapshot_outcome outcome;
    if (!job->writer.pid ||
        !snapshot_writer_end(&job->writer, is_last, scheduler->folder, &outcome))
        return;
    if (outcome.result == SNAPSHOT_WRITTEN) {
        keep_files(scheduler);
        return;
    }
    /* Half a snapshot would never be rotated away. */
    unlink(job->names.massif);
    unlink(job->names.json);
    if (outcome.result == SNAPSHOT_HUNG)
        job->start_ns = monotonic_ns(); /* Time spent hanging calls for no rest. */
    bool may_retry = !is_last && process_of_job(scheduler)->recording;
    if (may_retry && outcome.result == SNAPSHOT_DIED && !job->why_nameless)
        job->why_nameless = "memory was short";
    else if (may_retry && outcome.result == SNAPSHOT_HUNG && !job->why_nameless)
        job->why_nameless = "the try with them hung";
    else if (may_retry && outcome.result == SNAPSHOT_DISK_FULL && !job->has_made_room &&
             rotation_make_room(&scheduler->rotation))
        job->has_made_room = true;
    else
        fail_job(scheduler, outcome.error.message);
}

/* One that was not offered may just be between two images. */
static void forget_ended(struct scheduler *scheduler)
{
    for (size_t i = scheduler->processes.count; i-- > 0;) {
        struct process *process = &scheduler->processes.items[i];
        if (process->recording || process->serial == scheduler->job.process ||
            process_exists(process->pid))
            continue;
        rotation_end_process(&scheduler->rotation, process->serial);
        cgroup_free(&process->cgroup);
        *process = scheduler->processes.items[--scheduler->processes.count];
    }
}

static void end_round(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->processes.count; i++)
        scheduler->processes.items[i].recording = NULL;
}

bool scheduler_has_work(struct scheduler *scheduler)
{
    collect(scheduler, false);
    forget_ended(scheduler);
    if (!scheduler->job.process && !choose_by_threshold(scheduler))
        choose_by_time(scheduler);
    bool has_work = scheduler->job.process && !scheduler->job.writer.pid;
    if (!has_work)
        end_round(scheduler);
    return has_work;
}

/* The writer is charged to this process's cgroup. It gets half of what is free there; the rest is
 * for the program, for the files' pages, and for what the kernel takes. */
static bool start_writer(struct scheduler *scheduler, struct symbolizer *symbolizer,
                         struct error *error)
{
    struct job *job = &scheduler->job;
    struct process *process = process_of_job(scheduler);
    int64_t room = cgroup_room_bytes(getpid());
    if (room != UNMEASURED && room / 2 < LEAST_ALLOWED_BYTES)
        return error_set(error, "the cgroup has only %s left, which the program needs more",
                         text_bytes(room).text);
    if (process->last_number < 0)
        process->last_number = snapshot_highest_number(scheduler->folder, process->pid);
    if (!job->names.number) {
        job->names =
            snapshot_names_claim(scheduler->folder, process->pid, process->last_number + 1);
        job->start_ns = monotonic_ns();
    }
    struct snapshot_request request = {.recording = process->recording,
                                       .symbolizer = job->why_nameless ? NULL : symbolizer,
                                       .label = job->label,
                                       .massif = massif_of_job(scheduler),
                                       .json = json_of_job(scheduler),
                                       .allowed_bytes = room == UNMEASURED ? room : room / 2};
    return snapshot_writer_start(&job->writer, &request, error);
}

void scheduler_work(struct scheduler *scheduler, struct symbolizer *symbolizer)
{
    struct error error;
    if (!start_writer(scheduler, symbolizer, &error))
        fail_job(scheduler, error.message);
    end_round(scheduler);
}

bool scheduler_close(struct scheduler *scheduler)
{
    collect(scheduler, true);
    bool is_well = !scheduler->is_failing;
    for (size_t i = 0; i < scheduler->processes.count; i++)
        cgroup_free(&scheduler->processes.items[i].cgroup);
    array_free(&scheduler->processes);
    rotation_free(&scheduler->rotation);
    free(scheduler->folder);
    free(scheduler);
    return is_well;
}
