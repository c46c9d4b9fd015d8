#include "analyzer/launch/monitor.h"

#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/base/text_set.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/name_prefetch.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/recording/observe.h"
#include "analyzer/snapshots/scheduler.h"
#include "analyzer/whole_run/sampler.h"
#include "common/epochs.h"
#include "common/system_call.h"

enum {
    MAX_OTHER_PROCESSES = 10,
    MAX_PUT_ASIDE = 100, /* So many recordings may wait for the end of the run. */
    MAX_WATCHED = 256,   /* Each takes a descriptor. Any others close their own epochs. */
    SHORTEST_TICK_NS = 2000000,
    LONGEST_TICK_NS = 50000000,
    DEATH_WAIT_MICROSECONDS = 5000,
    MAX_DEATH_WAITS = 50,
    IDLE_PER_BUSY = 20, /* However many files and processes there are, most time is slept. */
};

struct watched {
    const char *path;
    struct recording *recording;
    struct prefetch_cursor cursor;
    bool has_ended;
    bool is_elsewhere; /* In another namespace, so its id means nothing here. */
};

struct monitor {
    const struct run_plan *plan;
    uint64_t earlier_peak_rss; /* Of the first process, before an exec. */
    struct target_ending ending;
    struct symbolizer *symbolizer;
    struct name_prefetch *prefetch;
    struct run_sampler *sampler;
    struct scheduler *scheduler; /* NULL unless snapshots take themselves. */
    ARRAY(struct watched) watched;
    struct text_set known_paths;   /* Those watched, and those put aside for the end. */
    ARRAY(const char *) put_aside; /* The latter, oldest first. */
    struct finisher early;         /* Has written the files of those that could not wait. */
    uint64_t start_ns, next_search_ns;
    size_t dropped, removed; /* Recordings that were too small to keep; all that were removed. */
};

struct monitor *monitor_new(const struct run_plan *plan, enum monitor_mode mode)
{
    struct monitor *monitor = xcalloc(1, sizeof *monitor);
    monitor->plan = plan;
    monitor->symbolizer = symbolizer_for_run(&plan->options);
    if (mode == MONITOR_ATTACHED)
        symbolizer_look_into(monitor->symbolizer, (pid_t)plan->root_pid);
    monitor->prefetch = name_prefetch_new(monitor->symbolizer);
    monitor->sampler = mode == MONITOR_LAUNCHED ? run_sampler_new(plan) : NULL;
    const struct run_options *options = &plan->options;
    if (snapshot_schedule_is_set(&options->schedule))
        monitor->scheduler = scheduler_new(&(struct scheduler_setup){
            &options->schedule, plan->output_dir, options->massif_out_file, options->json_out_file,
            .tells_of_timed = options->verbose, .tells_of_thresholds = !options->quiet});
    monitor->start_ns = monotonic_ns();
    return monitor;
}

static bool is_root(const struct monitor *monitor, const struct watched *watched)
{
    return watched->recording->header->pid == monitor->plan->root_pid;
}

/* With `forgets`, a recording that later has this name is watched afresh. */
static void stop_watching(struct monitor *monitor, size_t index, bool forgets)
{
    struct watched *watched = &monitor->watched.items[index];
    recording_close(watched->recording);
    if (forgets)
        text_set_remove(&monitor->known_paths, watched->path);
    *watched = monitor->watched.items[--monitor->watched.count];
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
    struct monitor *monitor = context;
    struct error ignored; /* It is still being created. */
    if (text_set_has(&monitor->known_paths, path))
        return;
    struct recording *recording = recording_open(path, &ignored);
    if (!recording || (monitor->watched.count >= MAX_WATCHED &&
                       recording->header->pid != monitor->plan->root_pid)) {
        recording_close(recording);
        return;
    }
    if (monitor->sampler)
        run_sampler_meet(monitor->sampler, path);
    const char *kept_path = text_set_add(&monitor->known_paths, path);
    struct watched watched = {.path = kept_path, .recording = recording};
    watched.is_elsewhere = !is_root(monitor, &watched) && !recording_may_be_here(recording) &&
                           recording->header->exec == REC_NO_EXEC;
    array_push(&monitor->watched, watched);
}

/* A long build starts thousands of large processes, so the smaller ones go as it runs. */
static void drop_the_smallest(struct monitor *monitor)
{
    for (;;) {
        size_t count = 0, smallest = 0;
        for (size_t i = 0; i < monitor->watched.count; i++) {
            const struct watched *watched = &monitor->watched.items[i];
            if (!watched->has_ended || is_root(monitor, watched))
                continue;
            if (count++ == 0 ||
                matters_more(recording_importance(monitor->watched.items[smallest].recording),
                             recording_importance(watched->recording)))
                smallest = i;
        }
        if (count <= MAX_OTHER_PROCESSES)
            return;
        monitor->dropped++;
        monitor->removed++;
        recording_remove(monitor->watched.items[smallest].recording);
        stop_watching(monitor, smallest, true);
    }
}

/* A recording whose name now leads to another file has given way to the process's next image. */
static bool is_superseded(const struct watched *watched)
{
    const struct recording *recording = watched->recording;
    return !recording_is_linked(recording) && access(watched->path, F_OK) == 0;
}

/* True if the process has gone on to an image that runs as a user who could not remove this one. */
static bool has_successor(const struct monitor *monitor, const struct rec_header *header)
{
    for (size_t i = 0; header->exec == REC_EXEC_FOLLOWED && i < monitor->watched.count; i++) {
        const struct rec_header *other = monitor->watched.items[i].recording->header;
        if (other->pid == header->pid && other->start_ns > header->start_ns)
            return true;
    }
    return false;
}

/* Starts watching new recordings, and removes those that will get no files. */
static void review(struct monitor *monitor)
{
    for (size_t i = monitor->watched.count; i-- > 0;)
        if (is_superseded(&monitor->watched.items[i]))
            stop_watching(monitor, i, true);
    discovery_visit_run(monitor->plan, start_watching, monitor);
    bool keeps_all = monitor->plan->options.trace_children != CHILDREN_AUTO;
    for (size_t i = monitor->watched.count; i-- > 0;) {
        struct watched *watched = &monitor->watched.items[i];
        watched->has_ended = has_ended(watched);
        bool is_outdated = has_successor(monitor, watched->recording->header);
        if (!is_outdated && (!watched->has_ended || is_root(monitor, watched)))
            continue;
        const struct rec_header *header = watched->recording->header;
        if (header->pid == monitor->plan->root_pid && header->peak_rss > monitor->earlier_peak_rss)
            monitor->earlier_peak_rss = header->peak_rss;
        bool is_wanted = !is_outdated && recording_is_wanted(watched->recording);
        monitor->removed += !is_wanted;
        if (!is_wanted)
            recording_remove(watched->recording);
        else if (keeps_all)
            array_push(&monitor->put_aside, watched->path);
        if (!is_wanted || keeps_all)
            stop_watching(monitor, i, !is_wanted);
    }
    if (!keeps_all)
        drop_the_smallest(monitor);
}

/* Files wait for the end of the run, so that the program does not meet them, until recordings pile
 * up. A leak check's always wait, since its verdict must outlive this process. True if a tick's
 * time was not enough. */
static bool finish_the_oldest(struct monitor *monitor)
{
    struct finisher *early = &monitor->early;
    size_t count = monitor->put_aside.count, done = 0;
    if (count <= MAX_PUT_ASIDE || !monitor->sampler || monitor->plan->options.leak_check ||
        early->has_failed)
        return false;
    name_prefetch_pause(monitor->prefetch);
    early->symbolizer = monitor->symbolizer;
    early->plan = monitor->plan;
    early->sampler = monitor->sampler;
    const char **paths = monitor->put_aside.items;
    for (uint64_t end_ns = monotonic_ns() + LONGEST_TICK_NS;
         count - done > MAX_PUT_ASIDE && !early->has_failed && monotonic_ns() < end_ns; done++) {
        struct error ignored; /* The end of the run will meet it again, and say so. */
        struct recording *recording = recording_open(paths[done], &ignored);
        if (recording && recording_has_ended(recording))
            finisher_finish(early, recording);
        if (recording && !recording_is_linked(recording)) {
            text_set_remove(&monitor->known_paths, paths[done]);
            monitor->removed++;
        }
        recording_close(recording);
    }
    memmove(paths, paths + done, (count - done) * sizeof *paths);
    monitor->put_aside.count -= done;
    return monitor->put_aside.count > MAX_PUT_ASIDE;
}

/* A program may have a clock of its own: libfaketime's, or a namespace's. */
static bool shares_the_clock(const struct rec_header *header, uint64_t run_start_ns)
{
    return header->start_ns >= run_start_ns && header->start_ns <= monotonic_ns();
}

static void close_due_epoch(struct watched *watched)
{
    struct rec_header *header = watched->recording->header;
    if (header->exec != REC_NO_EXEC || rec_has_ended(header))
        return;
    if (!recording_observe(watched->recording, RESIDENCY_WATCHING))
        return;
    uint64_t now = monotonic_ns() - header->start_ns;
    header->monitor_seen_ns = now;
    header->monitor_file = watched->recording->file;
    header->monitor_pid = getpid();
    if (now >= header->next_time_ns && !header->paused && header->stop == REC_NOT_STOPPED)
        epoch_close(header, now, now, 0);
}

static void take_due_snapshot(struct monitor *monitor)
{
    for (size_t i = 0; i < monitor->watched.count; i++) {
        const struct watched *watched = &monitor->watched.items[i];
        const struct rec_header *header = watched->recording->header;
        if (!watched->has_ended && !watched->is_elsewhere && header->exec == REC_NO_EXEC &&
            !rec_has_ended(header) && recording_is_wanted(watched->recording))
            scheduler_offer(monitor->scheduler, watched->recording);
    }
    if (scheduler_has_work(monitor->scheduler)) {
        name_prefetch_pause(monitor->prefetch);
        scheduler_work(monitor->scheduler, monitor->symbolizer);
    }
}

uint64_t monitor_tick(struct monitor *monitor)
{
    uint64_t until_run_sample = monitor->sampler ? run_sampler_tick(monitor->sampler) : UINT64_MAX;
    uint64_t now = monotonic_ns();
    if (now >= monitor->next_search_ns) {
        size_t removed = monitor->removed;
        /* A review sees only so many recordings, and must outpace the children that make them. */
        review(monitor);
        bool is_behind =
            finish_the_oldest(monitor) || monitor->removed - removed >= MAX_WATCHED / 2;
        uint64_t after = monotonic_ns();
        /* Until it is found, a process closes its own epochs. */
        uint64_t gap = (after - monitor->start_ns) / 2;
        gap = gap < LONGEST_TICK_NS ? gap : LONGEST_TICK_NS;
        /* Removing them is work that must be done some time, so it earns no rest. */
        gap += monitor->removed > removed ? 0 : (after - now) * IDLE_PER_BUSY;
        monitor->next_search_ns = is_behind ? after : after + gap;
        now = after;
    }
    for (size_t i = 0; i < monitor->watched.count; i++) {
        struct watched *watched = &monitor->watched.items[i];
        if (!watched->has_ended && !watched->is_elsewhere &&
            shares_the_clock(watched->recording->header, monitor->plan->launched_ns))
            close_due_epoch(watched);
        name_prefetch_feed(monitor->prefetch, watched->recording, &watched->cursor);
    }
    uint64_t rest = (monotonic_ns() - now) * IDLE_PER_BUSY;
    if (monitor->scheduler)
        take_due_snapshot(monitor);
    uint64_t tick = (now - monitor->start_ns) / (uint64_t)monitor->plan->options.max_snapshots / 2;
    tick = tick < until_run_sample ? tick : until_run_sample;
    tick = tick > rest ? tick : rest;
    tick = monitor->next_search_ns > now ? tick : 0;
    return tick < SHORTEST_TICK_NS  ? SHORTEST_TICK_NS
           : tick > LONGEST_TICK_NS ? LONGEST_TICK_NS
                                    : tick;
}

bool monitor_has_lost_first(const struct monitor *monitor)
{
    for (size_t i = 0; i < monitor->watched.count; i++)
        if (is_root(monitor, &monitor->watched.items[i]))
            return monitor->watched.items[i].has_ended;
    return !process_exists((pid_t)monitor->plan->root_pid);
}

void monitor_note_ending(const struct run_plan *plan, struct rec_header *header, int wait_status,
                         uint64_t end_ns)
{
    struct rec_ending *reaped = &header->reaped;
    reaped->time_ns = shares_the_clock(header, plan->launched_ns) ? end_ns - header->start_ns
                                                                  : header->busy_at_ns;
    reaped->status = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    reaped->how = WIFSIGNALED(wait_status) ? REC_SIGNALLED : REC_EXITED_ABRUPTLY;
}

/* A signal that ends the first process has often reached the others too. */
static void wait_for_dying_children(struct monitor *monitor)
{
    for (int waits = 0; waits < MAX_DEATH_WAITS; waits++) {
        bool any_runs = false;
        for (size_t i = 0; i < monitor->watched.count; i++) {
            const struct watched *watched = &monitor->watched.items[i];
            any_runs |= !is_root(monitor, watched) && !has_ended(watched);
        }
        if (!any_runs)
            return;
        usleep(DEATH_WAIT_MICROSECONDS);
    }
}

/* A process that is killed may have grown since the last look. An earlier image may have too, so
 * the kernel's figure is taken only if it is far above what was seen of those. */
static void note_final_peak_rss(const struct monitor *monitor, struct rec_header *header)
{
    uint64_t peak = (uint64_t)monitor->ending.peak_rss_bytes, own = header->latest.own_rss;
    header->reaped_peak_rss = (uint64_t)monitor->ending.most_rss_bytes;
    if (peak / 2 > monitor->earlier_peak_rss && peak > header->peak_rss + own)
        header->peak_rss = peak - own;
}

bool monitor_finish(struct monitor *monitor, int wait_status, struct finisher *finisher)
{
    const struct run_plan *plan = monitor->plan;
    uint64_t end_ns = monotonic_ns();
    if (monitor->sampler)
        run_sampler_close(monitor->sampler,
                          WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL);
    review(monitor);
    if (WIFSIGNALED(wait_status)) {
        wait_for_dying_children(monitor);
        review(monitor);
    }
    /* A review sees only so many recordings, and each that it drops makes room for another. */
    for (size_t dropped = 0; dropped < monitor->dropped; review(monitor))
        dropped = monitor->dropped;
    if (monitor->scheduler)
        scheduler_close(monitor->scheduler);
    name_prefetch_stop(monitor->prefetch);
    if (monitor->early.plan)
        *finisher = monitor->early;
    finisher->symbolizer = monitor->symbolizer;
    finisher->plan = plan;
    finisher->sampler = monitor->sampler;
    finisher->dropped = monitor->dropped;
    /* These are open, so they are whole even if the program has removed them. */
    for (size_t i = monitor->watched.count; i-- > 0;) {
        struct watched *watched = &monitor->watched.items[i];
        if (is_root(monitor, watched)) {
            note_final_peak_rss(monitor, watched->recording->header);
            if (monitor->sampler)
                monitor_note_ending(plan, watched->recording->header, wait_status, end_ns);
            continue;
        }
        if (watched->has_ended)
            finisher_finish(finisher, watched->recording);
        stop_watching(monitor, i, false);
    }
    finisher_finish_others(finisher, plan);
    bool found_root = monitor->watched.count > 0;
    for (; monitor->watched.count > 0; stop_watching(monitor, 0, false))
        finisher_finish(finisher, monitor->watched.items[0].recording);
    text_set_free(&monitor->known_paths);
    array_free(&monitor->put_aside);
    array_free(&monitor->watched);
    free(monitor);
    return found_root;
}

static void run_monitor(const struct run_plan *plan, int socket)
{
    finishing_prepare_process();
    struct monitor *monitor = monitor_new(plan, MONITOR_LAUNCHED);
    struct pollfd launcher = {.fd = socket, .events = POLLIN};
    while (ppoll(&launcher, 1, &(struct timespec){.tv_nsec = (long)monitor_tick(monitor)}, NULL) <=
           0)
        continue;
    struct target_ending ending;
    /* Once the launcher has been killed, each process writes its own files. */
    if (read(socket, &ending, sizeof ending) != sizeof ending)
        _exit(EXIT_SUCCESS);
    struct finisher finisher = {0};
    monitor->ending = ending;
    if (!monitor_finish(monitor, ending.wait_status, &finisher))
        notice("warning: the first process has no profile: it did not load libmassline.so, or "
               "could not create a recording");
    messages_print_closing(&finisher, plan->options.quiet);
    if (plan->options.leak_check && finisher_fails_leak_check(&finisher))
        send(socket, "!", 1, MSG_NOSIGNAL);
    finisher_free(&finisher);
}

bool monitor_process_start(struct monitor_process *process, const struct run_plan *plan)
{
    int sockets[2];
    *process = (struct monitor_process){.pid = -1, .socket = -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return false;
    process->pid = fork();
    process->socket = sockets[process->pid == 0];
    close(sockets[process->pid != 0]);
    if (process->pid == 0)
        run_monitor(plan, process->socket);
    return process->pid == 0;
}

struct root_ending {
    const struct run_plan *plan;
    int wait_status;
};

static void leave_for_recovery(const char *path, void *context)
{
    const struct root_ending *ending = context;
    struct error ignored;
    struct recording *recording = recording_open(path, &ignored);
    if (recording && recording->header->pid == ending->plan->root_pid)
        monitor_note_ending(ending->plan, recording->header, ending->wait_status, monotonic_ns());
    recording_close(recording);
}

bool monitor_process_end(struct monitor_process *process, const struct run_plan *plan,
                         struct target_ending ending)
{
    int status = -1;
    send(process->socket, &ending, sizeof ending, MSG_NOSIGNAL);
    if (process->pid > 0)
        waitpid(process->pid, &status, 0);
    process->fails_leak_check =
        plan->options.leak_check &&
        (status != 0 || recv(process->socket, &(char){0}, 1, MSG_DONTWAIT) == 1);
    close(process->socket);
    if (status != 0)
        output_sweep(plan->output_dir, process->pid);
    return status == 0;
}

void monitor_process_give_up(const struct run_plan *plan, int wait_status)
{
    char *folder = text_shell_word(plan->recording_dir), name[RECORDING_NAME_SIZE];
    notice("the files could not be written; to get them, run: massline recover %s/%s", folder,
           recording_name(name, plan->id, RECORDING_OF_ANY_PROCESS, 0));
    free(folder);
    discovery_visit_run(plan, leave_for_recovery, &(struct root_ending){plan, wait_status});
}
