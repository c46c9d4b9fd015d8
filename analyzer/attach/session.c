#include "analyzer/attach/session.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/attach/backtrace.h"
#include "analyzer/attach/inject.h"
#include "analyzer/attach/safe_point.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/proc/process.h"
#include "analyzer/tracing/halt.h"
#include "common/system_call.h"

enum { STOP_WAIT_NS = 1000000000 };

/* The patches that are in the process, which an earlier `attach` may have laid. */
struct patching {
    struct session *session;
    struct unwinder *unwinder;
    struct patch_plan plan;
    struct laid_patches laid;
};

static int32_t read_number(const struct session *session, uintptr_t address)
{
    int32_t number;
    remote_read(&session->inferior->remote, address, &number, sizeof number);
    return number;
}

static struct patching *patching_new(struct session *session)
{
    struct patching *patching = xmalloc(sizeof *patching);
    inferior_refresh(session->inferior);
    patching->session = session;
    patching->unwinder = unwinder_new(session->inferior);
    remote_read(&session->inferior->remote, SESSION_FIELD(session, patches), &patching->plan,
                sizeof patching->plan);
    remote_read(&session->inferior->remote, SESSION_FIELD(session, laid), &patching->laid,
                sizeof patching->laid);
    patching->plan.count = patching->plan.count <= MAX_PATCHES ? patching->plan.count : 0;
    return patching;
}

static void patching_free(struct patching *patching)
{
    unwinder_free(patching->unwinder);
    free(patching);
}

/* A signal's handler may return to such a place too. */
static bool is_in_moved_bytes(const struct tracee *tracee, void *context)
{
    struct patching *patching = context;
    const struct backtrace *backtrace = unwinder_walk(patching->unwinder, tracee);
    const uintptr_t *addresses = backtrace->addresses.items;
    for (size_t frame = 0; frame < backtrace->addresses.count; frame++)
        for (uint32_t i = 0;
             (frame == 0 || addresses[frame - 1] == patching->session->inferior->signal_return) &&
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

/* The thread's state in the library is asked too, in case its stack cannot be walked. */
static bool is_in_library(const struct tracee *tracee, void *context)
{
    struct patching *patching = context;
    const struct session *session = patching->session;
    const struct remote *remote = &session->inferior->remote;
    const struct backtrace *backtrace = unwinder_walk(patching->unwinder, tracee);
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
              state = offset && !backtrace->is_whole
                          ? remote_word(remote, tracee->registers.thread_pointer + offset)
                          : 0;
    return state && state != remote_word(remote, SESSION_FIELD(session, stand_in_state)) &&
           remote_word(remote, state + remote_word(remote, SESSION_FIELD(session, busy_offset)));
}

/* Code that is not as expected is someone else's by now, and is left alone. */
static bool write_jumps(struct patching *patching, bool is_on, struct error *error)
{
    const struct inferior *inferior = patching->session->inferior;
    bool is_done = true;
    for (int writes = 0; writes < 2; writes++) {
        for (uint32_t i = 0; is_done && i < patching->plan.count; i++) {
            const struct patch *patch = &patching->plan.patches[i];
            const uint8_t *jump = patching->laid.jumps[i];
            uint8_t now[JUMP_BYTES];
            bool is_expected =
                remote_read_protected(&inferior->remote, patch->address, now, sizeof now) &&
                memcmp(now, is_on ? patch->original : jump, sizeof now) == 0;
            if (jump[0] && is_on && !is_expected)
                is_done = error_set(
                    error,
                    "the code of '%.60s' is not that of its file: another tool has patched it",
                    patch->name);
            if (jump[0] && is_expected && writes &&
                !remote_write(&inferior->remote, patch->address, is_on ? jump : patch->original,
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
    struct halt halt = {session->inferior->remote.pid, .libc = session->inferior->libc,
                        is_in_moved_bytes, patching,
                        "at the start of one of the allocator's functions"};
    bool is_done = halt_begin(&halt, error);
    /* The library hears only of the filters that come after the jumps. */
    for (size_t i = 0; is_done && i < halt.threads.count; i++)
        is_done =
            seccomp_allows_thread(session->inferior, &halt.threads.items[i], TO_RECORD, error);
    is_done = is_done && write_jumps(patching, true, error);
    halt_end(&halt);
    patching_free(patching);
    return is_done;
}

static bool release_library(struct patching *patching, struct halt *halt, struct error *error)
{
    const struct session *session = patching->session;
    const struct inferior *inferior = session->inferior;
    uintptr_t offset = remote_word(&inferior->remote, SESSION_FIELD(session, state_offset)),
              stand_in_state =
                  remote_word(&inferior->remote, SESSION_FIELD(session, stand_in_state));
    struct tracee *chosen = NULL;
    error_set(error, "no thread is in a state to make a call");
    for (struct tracee *tracee = halt->threads.items;
         tracee < halt->threads.items + halt->threads.count; tracee++) {
        if (tracee->state != TRACEE_STOPPED)
            continue;
        if (offset)
            remote_write(&inferior->remote, tracee->registers.thread_pointer + offset,
                         &stand_in_state, sizeof stand_in_state);
        if (!chosen && can_make_remote_calls(inferior, tracee) &&
            seccomp_allows_thread(inferior, tracee, TO_RELEASE_TABLES, error))
            chosen = tracee;
    }
    struct remote_caller *caller = chosen ? remote_caller_begin(inferior, chosen) : NULL;
    bool is_released = caller && remote_call(caller, session->function, STEP_RELEASE, 0);
    if (caller)
        remote_caller_end(caller);
    return is_released && !read_number(session, SESSION_FIELD(session, is_in_use));
}

/* After an exec, the memory that was opened is no longer there. */
static bool is_in_use(const struct session *session)
{
    int32_t number = 0;
    return session->variable &&
           remote_read_protected(&session->inferior->remote, SESSION_FIELD(session, is_in_use),
                                 &number, sizeof number) &&
           number;
}

bool session_end(struct session *session, struct error *error)
{
    if (!is_in_use(session))
        return true;
    struct patching *patching = patching_new(session);
    struct halt halt = {session->inferior->remote.pid, .libc = session->inferior->libc,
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
    const struct remote *remote = &session->inferior->remote;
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
static void unload_library(struct session *session, struct remote_caller *caller,
                           pid_t calling_thread)
{
    struct inferior *inferior = session->inferior;
    if (!remote_call(caller, session->function, STEP_PREPARE_UNLOAD, 0))
        return;
    struct patching *patching = patching_new(session);
    struct halt halt = {
        inferior->remote.pid, calling_thread, inferior->libc,
        is_in_library,        patching,       .unsuitable = "inside massline's library"};
    struct error ignored;
    bool is_empty = halt_begin(&halt, &ignored);
    halt_end(&halt);
    patching_free(patching);
    uintptr_t handle = inferior_attached_handle(inferior);
    if (is_empty && handle && remote_call(caller, inferior->functions[LIBC_DLCLOSE], handle, 0))
        session->variable = 0;
}

static bool start(struct session *session, struct remote_caller *caller,
                  const struct run_plan *plan, struct error *error)
{
    static char text[RUN_PLAN_TEXT_SIZE];
    const struct remote *remote = &session->inferior->remote;
    const char *value = text + sizeof RUN_PLAN_VARIABLE;
    uint64_t before[] = {(uint64_t)session->rss_kib << 10, (uint64_t)session->anonymous_kib << 10};
    if (!run_plan_format(plan, text))
        return error_set(error, "the options are too long");
    name_library(session);
    if (!remote_call(caller, session->function, STEP_INITIALIZE, 0) || !is_in_use(session))
        return error_set(error, "massline's library could not set itself up there");
    remote_write(remote, SESSION_FIELD(session, rss_bytes), before, sizeof before);
    remote_write(remote, SESSION_FIELD(session, patches), session->inferior->planning.plan,
                 sizeof(struct patch_plan));
    remote_write(remote, SESSION_FIELD(session, plan), value, strlen(value) + 1);
    if (!inject_recording(session, caller, plan, error))
        return false;
    int32_t outcome = remote_call(caller, session->function, STEP_START, 0)
                          ? read_number(session, SESSION_FIELD(session, outcome))
                          : -ETIMEDOUT;
    return outcome > 0 || error_set(error, "it could not start a recording, or may map no code: %s",
                                    strerror(-outcome));
}

static bool load_and_start(struct session *session, struct tracee *tracee,
                           const struct run_plan *plan, struct error *error)
{
    if (!seccomp_allows_thread(session->inferior, tracee, TO_RECORD, error))
        return false;
    struct remote_caller *caller = remote_caller_begin(session->inferior, tracee);
    if (!caller)
        return error_set(error, "a thread's state could not be saved");
    bool was_loaded = session->variable != 0,
         is_started = (was_loaded || inject_library(session, caller, error)) &&
                      start(session, caller, plan, error);
    if (!is_started && !was_loaded && session->variable)
        unload_library(session, caller, tracee->thread);
    remote_caller_end(caller);
    return is_started;
}

/* Words the cause as "cannot attach to process N: ...", and returns false. */
static bool refuse(const struct session *session, const struct error *cause, struct error *error)
{
    error_set(error, "cannot attach to process %d: %.900s", (int)session->inferior->remote.pid,
              cause->message);
    error->hint = cause->hint;
    return false;
}

bool session_begin(struct session *session, const struct run_plan *plan, struct error *error)
{
    struct inferior *inferior = session->inferior;
    struct tracee tracee;
    struct error cause = {0};
    if (!seccomp_allows_attaching(inferior, &cause))
        return refuse(session, &cause, error);
    if (inferior_attached_library(inferior) &&
        (!find_library(session, error) || !session_end(session, error)))
        return false;
    session->rss_kib = proc_status_number(inferior->remote.thread, "VmRSS");
    session->anonymous_kib = proc_status_number(inferior->remote.thread, "RssAnon");
    if (!stop_at_safe_point(inferior, &tracee, error))
        return false;
    bool is_started = load_and_start(session, &tracee, plan, &cause);
    tracee_await(&tracee, monotonic_ns() + STOP_WAIT_NS);
    tracee_release(&tracee);
    if (is_started && put_jumps_in(session, &cause))
        return true;
    session_end(session, error);
    return refuse(session, &cause, error);
}
