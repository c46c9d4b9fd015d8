#include "analyzer/process/keeper.h"

#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/proc.h"
#include "analyzer/base/text_set.h"
#include "analyzer/process/folder.h"
#include "analyzer/process/namer.h"
#include "analyzer/recording/census.h"
#include "common/epochs.h"
#include "common/system_call.h"

enum {
    MAX_OTHER_PROCESSES = 10,
    MAX_WATCHED = 256, /* Each takes a descriptor. Any others keep their own time. */
    SHORTEST_TICK_NS = 2000000,
    LONGEST_TICK_NS = 50000000,
    DEATH_WAIT_MICROSECONDS = 5000,
    MAX_DEATH_WAITS = 50,
    IDLE_PER_BUSY = 20, /* However many files and processes there are, most time is slept. */
};

struct watched {
    const char *path;
    struct recording *recording;
    struct namer_progress progress;
    bool has_ended;
    bool is_elsewhere; /* In another namespace, so its id means nothing here. */
};

struct keeper {
    const struct run_plan *plan;
    struct symbolizer *symbolizer;
    struct namer *namer;
    struct census *census;
    ARRAY(struct watched) watched;
    struct text_set known_paths; /* Those watched, and those put aside for the end. */
    uint64_t start_ns, next_search_ns;
    size_t dropped;
};

struct keeper *keeper_new(const struct run_plan *plan, enum keeping keeping)
{
    struct keeper *keeper = xcalloc(1, sizeof *keeper);
    keeper->plan = plan;
    keeper->symbolizer = symbolizer_for_run(&plan->options);
    if (keeping == KEEPING_ATTACHED)
        symbolizer_look_into(keeper->symbolizer, (pid_t)plan->root_pid);
    keeper->namer = namer_new(keeper->symbolizer);
    keeper->census = keeping == KEEPING_LAUNCHED ? census_new(plan) : NULL;
    keeper->start_ns = monotonic_ns();
    return keeper;
}

static bool is_root(const struct keeper *keeper, const struct watched *watched)
{
    return watched->recording->header->pid == keeper->plan->root_pid;
}

/* With `forgets`, a recording that later has this name is watched afresh. */
static void stop_watching(struct keeper *keeper, size_t index, bool forgets)
{
    struct watched *watched = &keeper->watched.items[index];
    recording_close(watched->recording);
    if (forgets)
        text_set_remove(&keeper->known_paths, watched->path);
    *watched = keeper->watched.items[--keeper->watched.count];
}

static bool has_ended(const struct watched *watched)
{
    const struct recording *recording = watched->recording;
    if (!watched->is_elsewhere)
        return recording_has_ended(recording);
    bool is_mapped = flock(recording->file, LOCK_EX | LOCK_NB) != 0;
    flock(recording->file, LOCK_UN);
    return rec_has_ended(recording->header) ||
           (!is_mapped && recording->header->exec != REC_EXEC_FOLLOWED);
}

static void start_watching(const char *path, void *context)
{
    struct keeper *keeper = context;
    struct error ignored; /* It is still being created. */
    if (text_set_has(&keeper->known_paths, path))
        return;
    struct recording *recording = recording_open(path, &ignored);
    if (!recording || (keeper->watched.count >= MAX_WATCHED &&
                       recording->header->pid != keeper->plan->root_pid)) {
        recording_close(recording);
        return;
    }
    const char *kept_path = text_set_add(&keeper->known_paths, path);
    struct watched watched = {.path = kept_path, .recording = recording};
    watched.is_elsewhere = !is_root(keeper, &watched) && !recording_may_be_here(recording) &&
                           recording->header->exec == REC_NO_EXEC;
    array_push(&keeper->watched, watched);
}

/* A long build starts thousands of large processes, so the smaller ones go as it runs. */
static void drop_the_smallest(struct keeper *keeper)
{
    for (;;) {
        size_t count = 0, smallest = 0;
        for (size_t i = 0; i < keeper->watched.count; i++) {
            const struct watched *watched = &keeper->watched.items[i];
            if (!watched->has_ended || is_root(keeper, watched))
                continue;
            if (count++ == 0 ||
                matters_more(recording_importance(keeper->watched.items[smallest].recording),
                             recording_importance(watched->recording)))
                smallest = i;
        }
        if (count <= MAX_OTHER_PROCESSES)
            return;
        keeper->dropped++;
        recording_remove(keeper->watched.items[smallest].recording);
        stop_watching(keeper, smallest, true);
    }
}

/* A recording whose name now leads to another file has given way to the process's next image. */
static bool is_superseded(const struct watched *watched)
{
    const struct recording *recording = watched->recording;
    return !recording_is_linked(recording) && access(watched->path, F_OK) == 0;
}

/* Likewise, where the next image runs as a user who could not remove this one. */
static bool has_successor(const struct keeper *keeper, const struct rec_header *header)
{
    for (size_t i = 0; header->exec == REC_EXEC_FOLLOWED && i < keeper->watched.count; i++) {
        const struct rec_header *other = keeper->watched.items[i].recording->header;
        if (other->pid == header->pid && other->start_ns > header->start_ns)
            return true;
    }
    return false;
}

static void review(struct keeper *keeper)
{
    for (size_t i = keeper->watched.count; i-- > 0;)
        if (is_superseded(&keeper->watched.items[i]))
            stop_watching(keeper, i, true);
    folder_visit_recordings(keeper->plan->recording_dir, keeper->plan->id, start_watching, keeper);
    bool keeps_all = keeper->plan->options.trace_children != CHILDREN_AUTO;
    for (size_t i = keeper->watched.count; i-- > 0;) {
        struct watched *watched = &keeper->watched.items[i];
        watched->has_ended = has_ended(watched);
        bool is_outdated = has_successor(keeper, watched->recording->header);
        if (!is_outdated && (!watched->has_ended || is_root(keeper, watched)))
            continue;
        bool is_wanted = !is_outdated && recording_is_wanted(watched->recording);
        if (!is_wanted)
            recording_remove(watched->recording);
        if (!is_wanted || keeps_all)
            stop_watching(keeper, i, !is_wanted);
    }
    if (!keeps_all)
        drop_the_smallest(keeper);
}

/* A program may have a clock of its own: libfaketime's, or a namespace's. */
static bool shares_the_clock(const struct rec_header *header, uint64_t run_start_ns)
{
    return header->start_ns >= run_start_ns && header->start_ns <= monotonic_ns();
}

static void keep_time(struct watched *watched)
{
    struct rec_header *header = watched->recording->header;
    if (header->exec != REC_NO_EXEC || rec_has_ended(header))
        return;
    char *status_path = proc_path(header->pid, "status");
    bool is_there = gauges_read(header, status_path);
    free(status_path);
    if (!is_there)
        return;
    uint64_t now = monotonic_ns() - header->start_ns;
    header->keeper_seen_ns = now;
    header->keeper_file = watched->recording->file;
    header->keeper_pid = getpid();
    if (now >= header->next_time_ns && !header->paused && header->stop == REC_NOT_STOPPED)
        epoch_close(header, now, now, 0);
}

uint64_t keeper_tick(struct keeper *keeper)
{
    uint64_t until_census = keeper->census ? census_tick(keeper->census) : UINT64_MAX;
    uint64_t now = monotonic_ns();
    if (now >= keeper->next_search_ns) {
        review(keeper);
        uint64_t after = monotonic_ns();
        /* Until it is found, a process keeps its own time. */
        uint64_t gap = (after - keeper->start_ns) / 2;
        gap = gap < LONGEST_TICK_NS ? gap : LONGEST_TICK_NS;
        keeper->next_search_ns = after + gap + (after - now) * IDLE_PER_BUSY;
        now = after;
    }
    for (size_t i = 0; i < keeper->watched.count; i++) {
        struct watched *watched = &keeper->watched.items[i];
        if (!watched->has_ended && !watched->is_elsewhere &&
            shares_the_clock(watched->recording->header, keeper->plan->launched_ns))
            keep_time(watched);
        namer_feed(keeper->namer, watched->recording, &watched->progress);
    }
    uint64_t rest = (monotonic_ns() - now) * IDLE_PER_BUSY;
    uint64_t tick = (now - keeper->start_ns) / (uint64_t)keeper->plan->options.max_snapshots / 2;
    tick = tick < until_census ? tick : until_census;
    tick = tick > rest ? tick : rest;
    return tick < SHORTEST_TICK_NS  ? SHORTEST_TICK_NS
           : tick > LONGEST_TICK_NS ? LONGEST_TICK_NS
                                    : tick;
}

bool keeper_has_lost_first(const struct keeper *keeper)
{
    for (size_t i = 0; i < keeper->watched.count; i++)
        if (is_root(keeper, &keeper->watched.items[i]))
            return keeper->watched.items[i].has_ended;
    return !process_exists((pid_t)keeper->plan->root_pid);
}

void keeper_note_ending(const struct run_plan *plan, struct rec_header *header, int wait_status,
                        uint64_t end_ns)
{
    struct rec_ending *reaped = &header->reaped;
    reaped->time_ns = shares_the_clock(header, plan->launched_ns) ? end_ns - header->start_ns
                                                                  : header->busy_at_ns;
    reaped->status = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    reaped->how = WIFSIGNALED(wait_status) ? REC_SIGNALLED : REC_EXITED_ABRUPTLY;
}

/* A signal that ends the first process has often reached the others too. */
static void await_the_dying(struct keeper *keeper)
{
    for (int waits = 0; waits < MAX_DEATH_WAITS; waits++) {
        bool any_runs = false;
        for (size_t i = 0; i < keeper->watched.count; i++) {
            const struct watched *watched = &keeper->watched.items[i];
            any_runs |= !is_root(keeper, watched) && !has_ended(watched);
        }
        if (!any_runs)
            return;
        usleep(DEATH_WAIT_MICROSECONDS);
    }
}

bool keeper_finish(struct keeper *keeper, int wait_status, struct finisher *finisher)
{
    const struct run_plan *plan = keeper->plan;
    uint64_t end_ns = monotonic_ns();
    if (keeper->census)
        census_close(keeper->census, WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL);
    review(keeper);
    if (WIFSIGNALED(wait_status)) {
        await_the_dying(keeper);
        review(keeper);
    }
    /* A review sees only so many recordings, and each that it drops makes room for another. */
    for (size_t dropped = 0; dropped < keeper->dropped; review(keeper))
        dropped = keeper->dropped;
    namer_stop(keeper->namer);
    finisher->symbolizer = keeper->symbolizer;
    finisher->plan = plan;
    finisher->census = keeper->census;
    finisher->dropped = keeper->dropped;
    /* These are open, so they are whole even if the program has removed them. */
    for (size_t i = keeper->watched.count; i-- > 0;) {
        struct watched *watched = &keeper->watched.items[i];
        if (is_root(keeper, watched)) {
            if (keeper->census)
                keeper_note_ending(plan, watched->recording->header, wait_status, end_ns);
            continue;
        }
        if (watched->has_ended)
            finisher_finish(finisher, watched->recording);
        stop_watching(keeper, i, false);
    }
    folder_finish_others(finisher, plan);
    bool found_root = keeper->watched.count > 0;
    for (; keeper->watched.count > 0; stop_watching(keeper, 0, false))
        finisher_finish(finisher, keeper->watched.items[0].recording);
    text_set_free(&keeper->known_paths);
    array_free(&keeper->watched);
    free(keeper);
    return found_root;
}
