#include "analyzer/attach/session.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/attach/backtrace.h"
#include "analyzer/attach/delivery.h"
#include "analyzer/attach/safe_point.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/proc/process.h"
#include "analyzer/tracing/halt.h"
#include "common/system_call.h"

enum { STOP_WAIT_NS = 1000000000 };

/* What has been laid in the process, by whichever command. */
struct patching {
    struct session *session;
    struct walker *walker;
    struct patch_plan plan;
    struct laid_patches laid;
};

static int32_t read_number(const struct session *session, uintptr_t address)
{
    int32_t number;
    remote_read(&session->host->remote, address, &number, sizeof number);
    return number;
}

static struct patching *patching_new(struct session *session)
{
    struct patching *patching = xmalloc(sizeof *patching);
    host_refresh(session->host);
    patching->session = session;
    patching->walker = walker_new(session->host);
    remote_read(&session->host->remote, SESSION_FIELD(session, patches), &patching->plan,
                sizeof patching->plan);
    remote_read(&session->host->remote, SESSION_FIELD(session, laid), &patching->laid,
                sizeof patching->laid);
    patching->plan.count = patching->plan.count <= MAX_PATCHES ? patching->plan.count : 0;
    return patching;
}

static void patching_free(struct patching *patching)
{
    walker_free(patching->walker);
    free(patching);
}

/* A signal's handler may return to such a place too. */
static bool is_in_moved_bytes(const struct tracee *tracee, void *context)
{
    struct patching *patching = context;
    const struct backtrace *backtrace = walker_walk(patching->walker, tracee);
    const uintptr_t *addresses = backtrace->addresses.items;
    for (size_t frame = 0; frame < backtrace->addresses.count; frame++)
        for (uint32_t i = 0;
             (frame == 0 || addresses[frame - 1] == patching->session->host->signal_return) &&
             i < patching->plan.count;
             i++)
            if (addresses[frame] - patching->plan.patches[i].address - 1 <
                patching->plan.patches[i].moved_bytes - 1U)
                return true;
    return false;
}

static bool never_needs_to_go_on(const struct tracee *tracee, void *context)
{
    (void)tracee, (void)context;
    return false;
}

/* The thread's writer is asked too, in case its stack cannot be walked. */
static bool is_in_library(const struct tracee *tracee, void *context)
{
    struct patching *patching = context;
    const struct session *session = patching->session;
    const struct remote *remote = &session->host->remote;
    const struct backtrace *backtrace = walker_walk(patching->walker, tracee);
    for (size_t frame = 0; frame < backtrace->addresses.count; frame++) {
        uintptr_t address = backtrace->addresses.items[frame];
        if (range_holds(session->library, address))
            return true;
        for (int i = 0; i < MAX_TRAMPOLINE_AREAS; i++)
            if (patching->laid.areas[i] &&
                address - patching->laid.areas[i] < patching->laid.area_bytes)
                return true;
    }
    uintptr_t offset = remote_word(remote, SESSION_FIELD(session, state_offset)),
              writer = offset && !backtrace->is_whole
                           ? remote_word(remote, tracee->registers.thread_pointer + offset)
                           : 0;
    return writer && writer != remote_word(remote, SESSION_FIELD(session, stand_in_state)) &&
           remote_word(remote, writer + remote_word(remote, SESSION_FIELD(session, busy_offset)));
}

/* Code that is not as expected is someone else's by now, and is left alone. */
static bool write_jumps(struct patching *patching, bool is_on, struct error *error)
{
    const struct host *host = patching->session->host;
    bool is_done = true;
    for (int writes = 0; writes < 2; writes++) {
        for (uint32_t i = 0; is_done && i < patching->plan.count; i++) {
            const struct patch *patch = &patching->plan.patches[i];
            const uint8_t *jump = patching->laid.jumps[i];
            uint8_t now[JUMP_BYTES];
            bool is_expected =
                remote_read_protected(&host->remote, patch->address, now, sizeof now) &&
                memcmp(now, is_on ? patch->original : jump, sizeof now) == 0;
            if (jump[0] && is_on && !is_expected)
                is_done = error_set(
                    error,
                    "the code of '%.60s' is not that of its file: another tool has patched it",
                    patch->name);
            if (jump[0] && is_expected && writes &&
                !remote_write(&host->remote, patch->address, is_on ? jump : patch->original,
                              JUMP_BYTES))
                is_done = error_set(error, "the code of '%.60s' cannot be written: %s", patch->name,
                                    strerror(errno));
        }
    }
    return is_done;
}

static bool put_jumps_in(struct session *session, struct error *error)
{
    struct patching *patching = patching_new(session);
    struct halt halt = {session->host->remote.pid, .libc = session->host->libc, is_in_moved_bytes,
                        patching, "at the start of one of the allocator's functions"};
    bool is_done = halt_begin(&halt, error);
    /* The library hears only of the filters that come after the jumps. */
    for (size_t i = 0; is_done && i < halt.threads.count; i++)
        is_done = seccomp_allows_thread(session->host, &halt.threads.items[i], TO_RECORD, error);
    is_done = is_done && write_jumps(patching, true, error);
    halt_end(&halt);
    patching_free(patching);
    return is_done;
}

static bool release_library(struct patching *patching, struct halt *halt, struct error *error)
{
    const struct session *session = patching->session;
    const struct host *host = session->host;
    uintptr_t offset = remote_word(&host->remote, SESSION_FIELD(session, state_offset)),
              stand_in_state = remote_word(&host->remote, SESSION_FIELD(session, stand_in_state));
    struct tracee *chosen = NULL;
    error_set(error, "no thread could be borrowed");
    for (struct tracee *tracee = halt->threads.items;
         tracee < halt->threads.items + halt->threads.count; tracee++) {
        if (tracee->state != TRACEE_STOPPED)
            continue;
        if (offset)
            remote_write(&host->remote, tracee->registers.thread_pointer + offset, &stand_in_state,
                         sizeof stand_in_state);
        if (!chosen && can_be_borrowed(host, tracee) &&
            seccomp_allows_thread(host, tracee, TO_RELEASE_TABLES, error))
            chosen = tracee;
    }
    struct loan *loan = chosen ? borrow_begin(host, chosen) : NULL;
    bool is_released = loan && remote_call(loan, session->function, STEP_RELEASE, 0);
    if (loan)
        borrow_end(loan);
    return is_released && !read_number(session, SESSION_FIELD(session, is_in_use));
}

/* After an exec, the memory that was opened is no longer there. */
static bool is_in_use(const struct session *session)
{
    int32_t number = 0;
    return session->variable &&
           remote_read_protected(&session->host->remote, SESSION_FIELD(session, is_in_use), &number,
                                 sizeof number) &&
           number;
}

bool session_end(struct session *session, struct error *error)
{
    if (!is_in_use(session))
        return true;
    struct patching *patching = patching_new(session);
    struct halt halt = {session->host->remote.pid, .libc = session->host->libc,
                        never_needs_to_go_on, patching, "inside massline's library"};
    bool is_unpatched = halt_begin(&halt, error) && write_jumps(patching, false, error);
    halt.must_go_on = is_in_library; /* With the jumps out, those there leave for good. */
    bool is_done =
        is_unpatched && halt_begin(&halt, error) && release_library(patching, &halt, error);
    halt_end(&halt);
    patching_free(patching);
    if (is_done || !is_in_use(session))
        return true;
    error->hint = is_unpatched ? "its calls are its own again, but massline's tables stay in its "
                                 "memory until the next attach"
                               : "it goes on being recorded until the next attach";
    return false;
}

/* Debuggers get the library's file if the process sees that too, and else a name that leads to
 * nothing. */
static void name_library(const struct session *session)
{
    const struct remote *remote = &session->host->remote;
    char *ours = lrealpath(session->library_path),
         *theirs = xasprintf("/proc/%d/root%s", (int)remote->thread, ours);
    struct stat a, b;
    bool is_seen = strlen(ours) < ATTACHMENT_PATH_BYTES && stat(ours, &a) == 0 &&
                   stat(theirs, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    const char *name = is_seen ? ours : ATTACHED_LIBRARY_MAPPING;
    remote_write(remote, SESSION_FIELD(session, library_path), name, strlen(name) + 1);
    free(ours);
    free(theirs);
}

/* Nothing has been patched, so another thread can be inside the library only for a fork. */
static void unload_library(struct session *session, struct loan *loan, pid_t borrowed)
{
    struct host *host = session->host;
    if (!remote_call(loan, session->function, STEP_PREPARE_UNLOAD, 0))
        return;
    struct patching *patching = patching_new(session);
    struct halt halt = {host->remote.pid, borrowed, host->libc,
                        is_in_library,    patching, .unsuitable = "inside massline's library"};
    struct error ignored;
    bool is_empty = halt_begin(&halt, &ignored);
    halt_end(&halt);
    patching_free(patching);
    uintptr_t handle = host_attached_handle(host);
    if (is_empty && handle && remote_call(loan, host->functions[LIBC_DLCLOSE], handle, 0))
        session->variable = 0;
}

static bool start(struct session *session, struct loan *loan, const struct run_plan *plan,
                  struct error *error)
{
    static char text[RUN_PLAN_TEXT_SIZE];
    const struct remote *remote = &session->host->remote;
    const char *value = text + sizeof RUN_PLAN_VARIABLE;
    uint64_t before[] = {(uint64_t)session->rss_kib << 10, (uint64_t)session->anonymous_kib << 10};
    if (!run_plan_format(plan, text))
        return error_set(error, "the options are too long");
    name_library(session);
    if (!remote_call(loan, session->function, STEP_INITIALIZE, 0) || !is_in_use(session))
        return error_set(error, "massline's library could not set itself up there");
    remote_write(remote, SESSION_FIELD(session, rss_bytes), before, sizeof before);
    remote_write(remote, SESSION_FIELD(session, patches), session->host->planning.plan,
                 sizeof(struct patch_plan));
    remote_write(remote, SESSION_FIELD(session, plan), value, strlen(value) + 1);
    if (!deliver_recording(session, loan, plan, error))
        return false;
    int32_t outcome = remote_call(loan, session->function, STEP_START, 0)
                          ? read_number(session, SESSION_FIELD(session, outcome))
                          : -ETIMEDOUT;
    return outcome > 0 || error_set(error, "it could not start a recording, or may map no code: %s",
                                    strerror(-outcome));
}

static bool load_and_start(struct session *session, struct tracee *tracee,
                           const struct run_plan *plan, struct error *error)
{
    if (!seccomp_allows_thread(session->host, tracee, TO_RECORD, error))
        return false;
    struct loan *loan = borrow_begin(session->host, tracee);
    if (!loan)
        return error_set(error, "a thread's state could not be saved");
    bool was_loaded = session->variable != 0,
         is_started = (was_loaded || deliver_library(session, loan, error)) &&
                      start(session, loan, plan, error);
    if (!is_started && !was_loaded && session->variable)
        unload_library(session, loan, tracee->thread);
    borrow_end(loan);
    return is_started;
}

/* Puts the process before a cause that does not name it. */
static bool refuse(const struct session *session, const struct error *cause, struct error *error)
{
    error_set(error, "cannot attach to process %d: %.900s", (int)session->host->remote.pid,
              cause->message);
    error->hint = cause->hint;
    return false;
}

bool session_begin(struct session *session, const struct run_plan *plan, struct error *error)
{
    struct host *host = session->host;
    struct tracee tracee;
    struct error cause = {0};
    if (!seccomp_allows_attaching(host, &cause))
        return refuse(session, &cause, error);
    if (host_attached_library(host) &&
        (!find_library(session, error) || !session_end(session, error)))
        return false;
    session->rss_kib = proc_status_number(host->remote.thread, "VmRSS");
    session->anonymous_kib = proc_status_number(host->remote.thread, "RssAnon");
    if (!stop_at_safe_point(host, &tracee, error))
        return false;
    bool is_started = load_and_start(session, &tracee, plan, &cause);
    tracee_await(&tracee, monotonic_ns() + STOP_WAIT_NS);
    tracee_release(&tracee);
    if (is_started && put_jumps_in(session, &cause))
        return true;
    session_end(session, error);
    return refuse(session, &cause, error);
}
