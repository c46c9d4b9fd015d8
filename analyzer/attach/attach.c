#include "analyzer/attach/attach.h"

#include <signal.h>
#include <unistd.h>

#include "analyzer/attach/tracer.h"
#include "analyzer/base/error.h"
#include "analyzer/base/text.h"
#include "analyzer/launch/messages.h"
#include "analyzer/launch/monitor.h"
#include "common/system_call.h"

static void monitor_until_end(struct monitor *monitor, const sigset_t *endings,
                              double duration_seconds)
{
    uint64_t end_ns =
        duration_seconds < 0 ? UINT64_MAX : monotonic_ns() + (uint64_t)(duration_seconds * 1e9);
    for (;;) {
        uint64_t rest_ns = monitor_tick(monitor), now_ns = monotonic_ns();
        if (now_ns >= end_ns || monitor_has_lost_first(monitor))
            return;
        rest_ns = rest_ns < end_ns - now_ns ? rest_ns : end_ns - now_ns;
        if (sigtimedwait(endings, NULL, &(struct timespec){.tv_nsec = (long)rest_ns}) > 0)
            return;
    }
}

static int record(const struct run_plan *plan, const struct attach_options *options,
                  const struct perf_map_origin *perf_map)
{
    struct error error;
    struct attacher attacher;
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    finishing_prepare_process();
    if (!attacher_start(&attacher, plan, options->same_seccomp, &error)) {
        error_print(&error);
        return STATUS_FAILED;
    }
    if (!redirect_to_log(plan, plan->root_pid, environ, &error))
        error_print(&error);
    if (!plan->options.quiet)
        notice("attached to process %d in %s; Ctrl-C ends the recording", (int)plan->root_pid,
               text_duration((int64_t)(monotonic_ns() - plan->launched_ns)).text);
    struct monitor *monitor = monitor_new(plan, MONITOR_ATTACHED);
    monitor_until_end(monitor, &endings, options->duration_seconds);
    bool is_detached = attacher_end(&attacher, &error);
    if (!plan->options.quiet && !process_exists((pid_t)plan->root_pid))
        notice("process %d has ended", (int)plan->root_pid);
    if (!is_detached)
        error_print(&error);
    sigprocmask(SIG_UNBLOCK, &endings, NULL);
    struct finisher finisher = {.perf_map = perf_map};
    bool is_written = monitor_finish(monitor, 0, &finisher) && !finisher.has_failed;
    messages_print_closing(&finisher, plan->options.quiet);
    finisher_free(&finisher);
    return is_detached && is_written ? STATUS_OK : STATUS_FAILED;
}

int attach_record(const struct run_plan *plan, const struct attach_options *options)
{
    struct perf_map_origin perf_map = perf_map_origin_of((pid_t)plan->root_pid);
    int status = record(plan, options, &perf_map);
    if (perf_map.folder >= 0)
        close(perf_map.folder);
    return status;
}
