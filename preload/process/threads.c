#include "preload/process/threads.h"

#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/process/file_policy.h"

enum { LONGEST_WAIT_NS = 2000000000, LOOK_GAP_NS = 100000, GIVEN_WAY_NS = 1000000 };

/* Until then, the only recording thread is asked to stay out of the hooks. It is a time and not a
 * flag, since a signal handler may jump out of the thread that waits. */
static _Atomic uint64_t wanted_until_ns;

/* Until then, every thread rests before it enters a hook, so that a stop finds it outside. The
 * process's ending sets this, and so does an inspection, from another process. */
static _Atomic uint64_t gate_until_ns;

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

void threads_close_gate(bool is_closed)
{
    gate_until_ns = is_closed ? kernel_time_ns() + LONGEST_GATE_NS : 0;
    if (is_closed)
        owner_new_generation();
}

/* An inspection's clock may be that of another time namespace, so a far time does not count. */
static bool must_give_way(void)
{
    uint64_t now_ns = kernel_time_ns();
    return now_ns <= wanted_until_ns || gate_until_ns - now_ns <= LONGEST_GATE_NS;
}

bool threads_may_be_wanted(void)
{
    return wanted_until_ns | gate_until_ns;
}

bool threads_give_way(struct thread_state *self)
{
    if (likely(!threads_may_be_wanted()) || !must_give_way())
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
    wanted_until_ns = gate_until_ns = 0;
}

/* glibc publishes each field for debuggers as its width, its count and its offset. */
static uint32_t published_number(const char *name, size_t index)
{
    const Elf64_Sym *symbol = symbols_find(module_of_libc(), name);
    return symbol ? ((const uint32_t *)(module_of_libc()->l_addr + symbol->st_value))[index] : 0;
}

void threads_describe(struct process_layout *layout)
{
    enum { OFFSET = 2 };
    const Elf64_Sym *loader = symbols_find(module_of_libc(), "__nptl_rtld_global");
    layout->gate_until_ns = (uintptr_t)&gate_until_ns;
    if (!loader)
        return;
    uintptr_t globals = *(const uintptr_t *)(module_of_libc()->l_addr + loader->st_value);
    layout->descriptors = (struct thread_descriptors){
        globals + published_number("_thread_db_rtld_global__dl_stack_used", OFFSET),
        globals + published_number("_thread_db_rtld_global__dl_stack_user", OFFSET),
        published_number("_thread_db_sizeof_pthread", 0),
        published_number("_thread_db_pthread_list", OFFSET),
        published_number("_thread_db_pthread_cancelhandling", OFFSET)};
}
