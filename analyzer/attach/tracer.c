#include "analyzer/attach/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "analyzer/attach/session.h"
#include "analyzer/launch/finish.h"
#include "analyzer/launch/preflight.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/discovery.h"
#include "analyzer/tracing/tracee.h"
#include "analyzer/tracing/tracer.h"
#include "common/system_call.h"

enum { CLAIM_WAITS = 50, CLAIM_WAIT_MICROSECONDS = 10000, LIBRARY_SEARCH_GAP_NS = 500000000 };

/* The hint is in static storage, and so means the same on both sides of the fork. */
struct reply {
    bool succeeded;
    struct error error;
};

/* Locks the process against a second attach, until this one ends. The tracer of a command that was
 * killed may still hold it. */
static bool claim(pid_t pid, struct error *error)
{
    char *path = xasprintf("/proc/%d", (int)pid);
    int folder = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (folder < 0)
        return remote_refusal(pid, errno, error);
    for (int waits = 0; waits < CLAIM_WAITS; waits++, usleep(CLAIM_WAIT_MICROSECONDS))
        if (flock(folder, LOCK_EX | LOCK_NB) == 0)
            return true;
    error_set(
        error,
        "cannot attach to process %d: it is already being profiled, by another 'massline attach'",
        (int)pid);
    error->hint = "use 'massline top' or 'massline snapshot'";
    return false;
}

static void open_recording(const char *path, void *context)
{
    struct recording **recording = context;
    struct error ignored;
    if (!*recording)
        *recording = recording_open(path, &ignored);
}

/* A process that has let go of its recording and still has a program has exec'd that. */
static void note_ending(const struct recording *recording)
{
    struct rec_header *header = recording->header;
    header->reaped.time_ns = monotonic_ns() - header->start_ns;
    if (rec_has_ended(header))
        return;
    char *path = proc_path(header->pid, "exe");
    if (recording_process_runs(recording))
        header->reaped.how = REC_DETACHED;
    else if (readlink(path, header->exec_path, sizeof header->exec_path - 1) > 0)
        header->exec = REC_EXEC_SKIPPED;
    free(path);
}

static void note_late_allocator(struct inferior *inferior, const struct recording *recording)
{
    struct rec_header *header = recording->header;
    const char *path = !header->unpatched[0] && recording_process_runs(recording)
                           ? inferior_find_late_allocator(inferior)
                           : NULL;
    /* After an exec meanwhile, the libraries were another program's. */
    if (path && recording_process_runs(recording))
        snprintf(header->unpatched, sizeof header->unpatched,
                 "'%.100s' was loaded after the attach began; attach again", lbasename(path));
}

/* The process may end at any time, so its new libraries are looked for all along. */
static void wait_for_command(struct inferior *inferior, const struct recording *recording,
                             int socket)
{
    for (bool is_over = false; !is_over;) {
        tracees_follow(EVEN_WITH_NONE, socket, monotonic_ns() + LIBRARY_SEARCH_GAP_NS);
        is_over = poll(&(struct pollfd){.fd = socket, POLLIN}, 1, 0) > 0;
        if (recording)
            note_late_allocator(inferior, recording);
    }
}

/* Once the jumps are out, frees go unseen, while Python's hooks and calls that are under way still
 * book blocks. What those make of a reused address is no fault of the profile's. */
static bool detach(struct session *session, const struct recording *recording, struct error *error)
{
    if (!recording)
        return session_end(session, error);
    note_ending(recording);
    uint64_t stale_blocks = recording->header->counts[REC_STALE_BLOCKS];
    bool is_detached = session_end(session, error);
    recording->header->counts[REC_STALE_BLOCKS] = stale_blocks;
    return is_detached;
}

static void remove_recording(const char *path, void *context)
{
    (void)context;
    unlink(path);
}

/* Whichever step failed, the process's end is then the true cause. */
static void tell_of_end(pid_t pid, struct error *error)
{
    tracees_follow(WHILE_ANY_IS_LEFT, -1, 0);
    char state = proc_state(proc_living_thread(pid));
    int signal = tracees_fatal_signal();
    if (signal)
        error_set(error, "process %d was killed by SIG%s while massline was attaching to it",
                  (int)pid, sigabbrev_np(signal) ? sigabbrev_np(signal) : "RT");
    else if (state == 'Z' || state == 'X')
        error_set(error, "process %d ended while massline was attaching to it", (int)pid);
    else
        return;
    error->hint = NULL;
}

static bool begin(struct session *session, const struct run_plan *plan, bool shares_filters,
                  struct error *error)
{
    pid_t pid = (pid_t)plan->root_pid;
    if (!session->library_path || !claim(pid, error))
        return false;
    bool is_open = inferior_open(session->inferior, pid, symbolizer_for_run(&plan->options),
                                 plan->options.python, error);
    session->inferior->shares_filters = shares_filters;
    if (is_open && session_begin(session, plan, error))
        return true;
    tell_of_end(pid, error);
    return false;
}

static void serve(const struct run_plan *plan, bool shares_filters, int socket)
{
    struct reply reply = {0};
    struct inferior inferior;
    struct session session = {&inferior, .library_path = preflight_own_library(&reply.error)};
    reply.succeeded = begin(&session, plan, shares_filters, &reply.error);
    if (!reply.succeeded)
        discovery_visit_run(plan, remove_recording, NULL);
    send(socket, &reply, sizeof reply, MSG_NOSIGNAL);
    if (!reply.succeeded)
        return;
    struct recording *recording = NULL;
    discovery_visit_run(plan, open_recording, &recording);
    wait_for_command(&inferior, recording, socket);
    reply.succeeded = detach(&session, recording, &reply.error);
    recording_close(recording);
    send(socket, &reply, sizeof reply, MSG_NOSIGNAL);
}

static bool receive_reply(struct attacher *attacher, bool is_last, struct error *error)
{
    struct reply reply;
    bool is_received = recv(attacher->socket, &reply, sizeof reply, MSG_WAITALL) == sizeof reply;
    if (is_last || !is_received || !reply.succeeded) {
        close(attacher->socket);
        tracer_wait(attacher->pid);
    }
    if (is_received)
        *error = reply.error;
    return is_received ? reply.succeeded : error_set(error, "massline's child process has died");
}

bool attacher_start(struct attacher *attacher, const struct run_plan *plan, bool shares_filters,
                    struct error *error)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0 ||
        (attacher->pid = tracer_start()) < 0)
        return error_set(error, "cannot start a process: %s", strerror(errno));
    attacher->socket = sockets[attacher->pid == 0];
    close(sockets[attacher->pid != 0]);
    if (attacher->pid != 0)
        return receive_reply(attacher, false, error);
    serve(plan, shares_filters, attacher->socket);
    tracer_exit(EXIT_SUCCESS, true);
}

bool attacher_end(struct attacher *attacher, struct error *error)
{
    shutdown(attacher->socket, SHUT_WR);
    return receive_reply(attacher, true, error);
}
