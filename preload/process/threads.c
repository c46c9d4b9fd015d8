#include "preload/process/threads.h"

#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/process/file_policy.h"

enum { LONGEST_WAIT_NS = 2000000000, LOOK_GAP_NS = 100000, GIVEN_WAY_NS = 1000000 };

/* Until then, the only recording thread is asked to stay out of the hooks. It is a time and not a
 * flag, since a signal handler may jump out of the thread that waits. */
static _Atomic uint64_t wanted_until_ns;

void threads_lock_alone(void)
{
    bool is_nested = lock_is_held();
    lock_take();
    const struct thread_state *other = thread_states_only_one();
    if (is_nested || !other || other == this_thread)
        return;
    uint64_t end_ns = kernel_time_ns() + LONGEST_WAIT_NS;
    wanted_until_ns = end_ns;
    owner_new_generation();
    kernel_barrier();
    for (int looks = 0; other->busy && looks < LONGEST_WAIT_NS / LOOK_GAP_NS; looks++) {
        lock_release();
        kernel_sleep_ns(LOOK_GAP_NS);
        lock_take();
        if (thread_states_only_one() != other)
            break; /* A third thread has done the same. */
    }
}

void threads_unlock(void)
{
    lock_release();
    if (!lock_is_held())
        wanted_until_ns = 0;
}

bool threads_give_way(struct thread_state *self)
{
    if (likely(!wanted_until_ns) || kernel_time_ns() > wanted_until_ns)
        return false;
    hook_frame frame = atomic_exchange(&self->busy, NULL);
    kernel_sleep_ns(GIVEN_WAY_NS);
    lock_take();
    self->busy = frame;
    lock_release();
    return true;
}

static bool is_ready_for_others(void)
{
    return !live_is_kept_alone() && file_policy_is_settled();
}

static void make_ready_for_others(void)
{
    struct thread_state *first = thread_states_only_one();
    live_expect_others(first ? &first->live : NULL);
    file_create_now();
}

struct thread_state *threads_admit(void)
{
    if (is_ready_for_others())
        lock_take();
    else
        threads_lock_alone();
    struct thread_state *self = thread_state_current(); /* A handler may have got there first. */
    if (!self && owner_state() == OWNER_RECORDING) {
        if (thread_states_only_one())
            make_ready_for_others();
        self = thread_state_claim();
    }
    threads_unlock();
    return self;
}

void threads_expect_another(void)
{
    if (is_ready_for_others() || thread_state_hook_under_way())
        return;
    threads_lock_alone();
    make_ready_for_others();
    threads_unlock();
}

void threads_after_fork(void)
{
    wanted_until_ns = 0;
}
