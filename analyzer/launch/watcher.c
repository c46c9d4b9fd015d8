#include "analyzer/launch/watcher.h"

#include <signal.h>
#include <unistd.h>

#include "analyzer/launch/finish.h"
#include "analyzer/launch/name_prefetch.h"
#include "analyzer/proc/cgroup.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/recording/live.h"
#include "analyzer/recording/observe.h"
#include "analyzer/snapshots/scheduler.h"

enum {
    TICK_NS = 25000000,
    /* Looking up names may take any amount of memory. With less than this to spare, it is left to
     * the snapshot's writer, whose memory is capped. */
    ROOM_FOR_NAMES_BYTES = 64 << 20,
};

struct watcher {
    pid_t pid;
    int64_t start_ticks;
    struct recording *recording; /* NULL between two images of the process. */
    struct prefetch_cursor cursor;
    uint64_t ticks;
    struct symbolizer *symbolizer;
    struct name_prefetch *prefetch;
    struct scheduler *scheduler;
};

/* Follows the process through exec. False once it has gone, or is no longer being profiled. */
static bool follow(struct watcher *watcher)
{
    struct process_state state;
    if (watcher->recording && watcher->recording->header->exec == REC_NO_EXEC)
        return !recording_has_ended(watcher->recording);
    recording_close(watcher->recording);
    watcher->recording = discovery_try_process(watcher->pid);
    watcher->cursor = (struct prefetch_cursor){0};
    return process_exists(watcher->pid) && process_read_state(watcher->pid, &state) &&
           state.start_ticks == watcher->start_ticks;
}

static void prefetch_if_there_is_room(struct watcher *watcher)
{
    int64_t room = cgroup_room_bytes(getpid());
    if (room == UNMEASURED || room >= ROOM_FOR_NAMES_BYTES)
        name_prefetch_feed(watcher->prefetch, watcher->recording, &watcher->cursor);
    else
        name_prefetch_pause(watcher->prefetch);
}

static void tick(struct watcher *watcher)
{
    if (watcher->recording && recording_observe(watcher->recording, RESIDENCY_WATCHING))
        scheduler_offer(watcher->scheduler, watcher->recording);
    if (scheduler_has_work(watcher->scheduler)) {
        name_prefetch_pause(watcher->prefetch);
        scheduler_work(watcher->scheduler, watcher->symbolizer);
    }
    if (watcher->recording && watcher->ticks++ % (1000000000 / TICK_NS) == 0)
        prefetch_if_there_is_room(watcher);
}

static bool watch(const struct snapshot_options *options, struct recording *recording)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN); /* Snapshots go on when nobody reads the messages. */
    finishing_prepare_process();
    struct process_state state = {0};
    process_read_state(recording->pid, &state);
    struct watcher watcher = {.pid = recording->pid,
                              .start_ticks = state.start_ticks,
                              .recording = recording,
                              .symbolizer = symbolizer_for_run(&recording->plan->options)};
    symbolizer_look_into(watcher.symbolizer, watcher.pid);
    watcher.prefetch = name_prefetch_new(watcher.symbolizer);
    watcher.scheduler = scheduler_new(&(struct scheduler_setup){
        &options->schedule, NULL, options->massif_out_file, options->json_out_file,
        .tells_of_timed = !options->quiet, .tells_of_thresholds = !options->quiet});
    if (!options->quiet)
        notice("watching process %d until it ends; Ctrl-C stops only this", (int)watcher.pid);
    while (follow(&watcher)) {
        tick(&watcher);
        if (sigtimedwait(&endings, NULL, &(struct timespec){.tv_nsec = TICK_NS}) > 0)
            break;
    }
    bool is_well = scheduler_close(watcher.scheduler);
    name_prefetch_stop(watcher.prefetch);
    symbolizer_free(watcher.symbolizer);
    recording_close(watcher.recording);
    return is_well;
}

int watcher_run(const struct snapshot_options *options, pid_t pid)
{
    struct error error;
    struct live_target *target = live_target_open(pid, &error);
    if (!target || !schedule_suits_process(&options->schedule, target->pid, &error)) {
        error_print(&error);
        live_target_close(target);
        return STATUS_FAILED;
    }
    struct recording *recording = target->recording;
    target->recording = NULL;
    live_target_close(target);
    return watch(options, recording) ? STATUS_OK : STATUS_FAILED;
}
