#include "preload/process/fork.h"

#include "preload/count/ledger.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/process/ending.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/inspection.h"
#include "preload/process/threads.h"
#include "preload/process/timeline.h"
#include "preload/store/plan.h"
#include "preload/store/relatives.h"
#include "preload/unwind/libunwind.h"

/* Tables that a child can go through in about a millisecond. */
enum { QUICKLY_INHERITED_BYTES = 4 << 20 };

/* When the fork was noticed, until the child's recording starts; or 0. */
static uint64_t forked_at_ns;

static int own_pid(void)
{
    long pid = system_call(SYS_getpid);
    return pid > 0 ? (int)pid : own_thread_id();
}

/* Where every fork is to be kept, even one that is killed at once, its file is made at the fork,
 * unless adding up what it inherits would take long. */
static bool forks_get_files_at_once(void)
{
    return plan->options.trace_children != CHILDREN_AUTO &&
           memory_own().anonymous < QUICKLY_INHERITED_BYTES;
}

static void restart(void)
{
    bool gets_file = forks_get_files_at_once();
    memory_after_fork();
    thread_states_after_fork();
    ledger_after_fork();
    threads_after_fork();
    timeline_after_fork();
    file_policy_after_fork();
    libunwind_after_fork(true);
    bool is_started = store_restart(own_pid(), forked_at_ns ? forked_at_ns : kernel_time_ns());
    FEATURES_ANNOUNCE(forked, ());
    if (!is_started) {
        owner_stand_down();
        relatives_count_lost(1);
    } else {
        inspection_make_possible();
        if (gets_file)
            file_create_now();
    }
    forked_at_ns = 0;
}

void fork_catch_up(void)
{
    if (owner_state() != OWNER_FORKED || thread_state_hook_under_way())
        return;
    lock_take();
    if (owner_state() == OWNER_FORKED)
        (loader_has_attached_us() ? owner_stand_down : restart)();
    lock_release();
}

void fork_notice_child(void)
{
    owner_notice_fork(own_pid());
    /* An earlier handler may have allocated. */
    if (owner_state() != OWNER_FORKED)
        return;
    forked_at_ns = kernel_time_ns();
    /* A signal handler has forked, and both processes may return into the call that it interrupted.
     */
    if (thread_state_hook_under_way())
        store_part_from_parent();
    else if (forks_get_files_at_once())
        fork_catch_up();
}

static void before_fork(void)
{
    allocator_set_locked(true);
    if (owner_generation())
        libunwind_before_fork();
}

static void after_fork_in_parent(void)
{
    if (owner_generation())
        libunwind_after_fork(false);
    allocator_set_locked(false);
    ending_after_fork_in_parent();
}

static void after_fork_in_child(void)
{
    allocator_set_locked(false);
    fork_notice_child();
}

void fork_prepare(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
