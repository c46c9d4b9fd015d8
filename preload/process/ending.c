#include "preload/process/ending.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/keep_policy.h"
#include "common/proc_lines.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/seccomp.h"
#include "preload/process/bypass.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/guard.h"
#include "preload/process/helper_process.h"
#include "preload/process/inspection.h"
#include "preload/process/parking.h"
#include "preload/process/start.h"
#include "preload/process/timeline.h"
#include "preload/store/file.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"

enum { FRAMES_OF_EXIT = 2 }; /* exit, and the loop over its handlers. */

static struct stat first_stderr;
static int quick_status;
static _Thread_local bool is_daemonizing;

static void after_quick_exit_handlers(void);

void ending_prepare(void)
{
    at_quick_exit(after_quick_exit_handlers);
    system_call(SYS_fstat, STDERR_FILENO, &first_stderr);
}

static bool is_first_stderr(const struct stat *status)
{
    return status->st_dev == first_stderr.st_dev && status->st_ino == first_stderr.st_ino;
}

/* The program may have closed stderr, and opened a file of its own in that place. */
static bool stderr_is_as_it_was(void)
{
    struct stat now = {0};
    return system_call(SYS_fstat, STDERR_FILENO, &now) == 0 && is_first_stderr(&now);
}

/* coreutils and others close stderr as they exit. If it was a terminal, their shell still has it.
 */
static const char *stand_in_for_stderr(void)
{
    static char path[40];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, "/proc/");
    bounded_add_integer(&text, owner_header()->parent_pid);
    bounded_add(&text, "/fd/2");
    struct stat parents = {0};
    bool is_shared = S_ISCHR(first_stderr.st_mode) &&
                     system_call(SYS_newfstatat, AT_FDCWD, path, &parents) == 0 &&
                     is_first_stderr(&parents);
    return is_shared ? path : "/dev/null";
}

static void ask_for_recovery(const char *why_and_how)
{
    if (owner_is_first_process() && stderr_is_as_it_was())
        kernel_say(why_and_how, file_path());
}

void ending_before_sandbox(void)
{
    static _Atomic bool has_been_said;
    if (!plan->launcher_pid && owner_is_caller() && file_exists() &&
        !atomic_exchange(&has_been_said, true))
        ask_for_recovery("a sandboxed program cannot write its profile; once it ends, run: "
                         "massline recover ");
}

static void arrange_descriptors(void)
{
    if (!stderr_is_as_it_was()) {
        system_call(SYS_close, STDERR_FILENO);
        long file = system_call(SYS_openat, AT_FDCWD, stand_in_for_stderr(), O_WRONLY | O_NOCTTY);
        system_call(SYS_dup3, file, STDERR_FILENO, 0);
    }
    /* The program may have used up its descriptors. */
    if (!run_plan_names_descriptor(plan))
        system_call(SYS_close_range, STDERR_FILENO + 1, ~0U);
}

static void finish_recording(void)
{
    static struct helper helper;
    helper.words[1] = "recover";
    helper.words[2] = "--at-exit";
    helper.words[3] = file_path();
    helper.before = arrange_descriptors;
    if (system_call(SYS_faccessat, AT_FDCWD, file_path(), R_OK | W_OK) != 0 ||
        !helper_run(&helper, environ))
        ask_for_recovery("the files could not be written from inside the program; to get them, "
                         "run: massline recover ");
}

/* The launcher looks for ended processes after it has reaped the first, and this one has noted its
 * end by now. A launcher that was killed may linger as a zombie, which has no executable. */
static bool launcher_will_finish(void)
{
    if (!plan->launcher_pid)
        return false;
    if (loader_has_attached_us())
        return true; /* Or `recover` will. */

    if (owner_is_first_process())
        return system_call(SYS_getppid) == plan->launcher_pid;
    char path[40];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, "/proc/");
    bounded_add_integer(&text, plan->launcher_pid);
    bounded_add(&text, "/exe");
    long outcome = system_call(SYS_faccessat, AT_FDCWD, path, F_OK);
    return (outcome == 0 || outcome == -EACCES) &&
           system_call(SYS_kill, plan->root_pid, 0) != -ESRCH;
}

static void note_ending(enum rec_how how, int status, hook_frame frame)
{
    struct rec_header *header = owner_header();
    bool is_orderly = how == REC_EXITED && !thread_state_hook_under_way();
    if (is_orderly)
        bypass_check_deep_binding();
    FEATURES_ANNOUNCE(ending, (frame));
    file_create_now();
    relatives_withdraw_small_heap();
    /* The allocator may allocate as it is asked for its figures. */
    struct thread_state *self =
        is_orderly && thread_state_current() ? hook_enter(frame, TO_RELEASE) : NULL;
    timeline_read_gauges(is_orderly);
    if (self)
        hook_leave(self);
    header->exit.time_ns = owner_time_ns();
    parking_hold(true);
    inspection_run(INSPECT_AT_EXIT, frame, how == REC_EXITED ? FRAMES_OF_EXIT : 0);
    header->exit.status = status & 0xFF;
    header->exit.how = how;
}

static bool parse_minor_faults(const char *line, void *faults)
{
    enum { FIELDS_AFTER_NAME = 8 };
    const char *at = strrchr(line, ')');
    for (int i = 0; at && i < FIELDS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    if (at)
        *(uint64_t *)faults = strtoull(at, NULL, 10);
    return true; /* The name may hold a line break. */
}

static bool parse_private_dirty(const char *line, void *bytes)
{
    if (strncmp(line, "Private_Dirty:", strlen("Private_Dirty:")) != 0)
        return true;
    *(uint64_t *)bytes = strtoull(line + strlen("Private_Dirty:"), NULL, 10) << 10;
    return false;
}

/* The written pages that this process alone has, or 0 if those are too few to earn it files. The
 * kernel walks all pages to tell, so it is asked only after enough page faults. */
static uint64_t much_written_bytes(void)
{
    uint64_t faults = 0, bytes = 0;
    if (!loader_has_attached_us() && !sandbox_is_entered())
        proc_read_lines("/proc/self/stat", parse_minor_faults, &faults);
    if (faults * page_size >= KEEP_POLICY_MAPPED_BYTES)
        proc_read_lines(OWN_PROC "/smaps_rollup", parse_private_dirty, &bytes);
    return bytes >= KEEP_POLICY_MAPPED_BYTES ? bytes : 0;
}

void ending_now(enum rec_how how, int status, hook_frame frame)
{
    static _Atomic unsigned ended_lineage;
    uint64_t written_bytes = 0;
    if (owner_state() == OWNER_FORKED) {
        /* Most children end having done nothing worth a file. */
        if (plan->options.trace_children == CHILDREN_AUTO &&
            !(written_bytes = much_written_bytes()))
            return;
        if (thread_state_hook_under_way())
            hook_abandon();
    }
    if (!start_catch_up(0) || !owner_is_caller() ||
        atomic_exchange(&ended_lineage, owner_lineage()) == owner_lineage())
        return;
    if (thread_state_current() && !thread_state_hook_under_way() && live_is_kept_alone())
        live_publish(&this_thread->live);
    struct rec_header *header = owner_header();
    /* Inherited pages that a fork writes to are as much its own as a mapping that it makes. */
    if (!file_policy_is_wanted() && header->inherited_bytes >= 0)
        header->mappings.added_bytes = written_bytes ? written_bytes : much_written_bytes();
    if (!file_policy_is_wanted()) {
        if (file_exists())
            file_unlink();
        /* Its blocks get no verdict, which must not pass for a clean one. */
        if (plan->options.leak_check)
            relatives_count_lost(1);
        relatives_end_small_heap(true);
        return;
    }
    if (!sandbox_is_entered() && !loader_has_attached_us() &&
        (plan->options.inspect || !file_exists() || !launcher_will_finish()))
        parking_begin(how == REC_EXITED);
    note_ending(how, status, frame);
    /* The command would inherit the sandbox. */
    if (file_exists() && !sandbox_is_entered() && !launcher_will_finish())
        finish_recording();
    parking_hold(false);
}

static void after_destructors(int status, void *unused)
{
    (void)unused;
    ending_now(REC_EXITED, status, HOOK_FRAME);
}

/* exit runs a handler that is added now after the destructors of all the other libraries. */
__attribute__((destructor)) static void wait_for_destructors(void)
{
    on_exit(after_destructors, NULL);
}

static void after_quick_exit_handlers(void)
{
    ending_now(REC_EXITED_ABRUPTLY, quick_status, HOOK_FRAME);
}

void ending_expect_quick_exit(int status)
{
    quick_status = status;
}

void ending_expect_daemon(bool is_expected)
{
    is_daemonizing = is_expected;
}

void ending_after_fork_in_parent(void)
{
    if (is_daemonizing)
        ending_now(REC_EXITED_ABRUPTLY, 0, HOOK_FRAME);
}
