#include "preload/store/owner.h"

#include <sys/mman.h>

#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/os/vfork_child.h"
#include "preload/store/plan.h"

static struct rec_header blank = {.resolution = 1};
static _Atomic uint64_t last_generation;

/* Changed at the start, or under the lock, but for a stop or a pause. */
static struct {
    _Atomic enum owner_state state;
    _Atomic bool is_paused, has_been_paused;
    struct rec_header *header;
    enum rec_stop cause; /* Kept here too, since a child inherits it as it was at the fork. */
    unsigned lineage;
    int pid;
    bool was_forked; /* A child's pid may equal its parent's: in a new namespace, or where a sandbox
                        forbids getpid. */
} owner = {.header = &blank};

enum owner_state owner_state(void)
{
    bool has_generation = wipe_on_fork.generation != 0;
    enum owner_state state = owner.state;
    return has_generation || state == OWNER_UNSTARTED || state == OWNER_PASSIVE ? state
                                                                                : OWNER_FORKED;
}

bool owner_has_recording(void)
{
    enum owner_state state = owner_state();
    return state == OWNER_RECORDING || state == OWNER_STOPPED;
}

bool owner_is_caller(void)
{
    if (!owner_has_recording())
        return false;
    long pid = system_call(SYS_getpid);
    return pid < 0 ? !vfork_child_is_running() : pid == owner.pid;
}

struct rec_header *owner_header(void)
{
    return owner_has_recording() ? owner.header : &blank;
}

const struct rec_header *owner_mapped_header(void)
{
    return owner.header;
}

static void show_memory(struct own_memory own)
{
    struct rec_header *header = owner_header();
    header->own_address_space = (uint64_t)own.address_space;
    header->own_anonymous = (uint64_t)own.anonymous;
    header->own_file = (uint64_t)own.file_backed;
}

static void stop_for_memory(void)
{
    owner_stop(REC_NO_MEMORY);
}

void owner_take(struct rec_header *header)
{
    /* A child that was forked inside a hook may have passed calls on since. */
    header->counts[REC_SKIPPED_CALLS] = atomic_exchange(&blank.counts[REC_SKIPPED_CALLS], 0);
    if (owner.lineage++ == 0)
        system_call(SYS_madvise, &wipe_on_fork, sizeof wipe_on_fork, MADV_WIPEONFORK);
    owner.was_forked = owner_state() == OWNER_FORKED;
    owner.header = header;
    owner.pid = header->pid;
    header->stop = owner.cause;
    header->paused = owner.is_paused;
    owner.state = owner.cause == REC_NOT_STOPPED ? OWNER_RECORDING : OWNER_STOPPED;
    wipe_on_fork.generation = ++last_generation;
    memory_listen((struct memory_listener){show_memory, stop_for_memory});
    show_memory(memory_own());
}

void owner_stand_down(void)
{
    owner.state = OWNER_PASSIVE;
    owner_new_generation();
}

void owner_stop(enum rec_stop cause)
{
    enum owner_state expected = OWNER_RECORDING;
    if (!owner_has_recording() ||
        !atomic_compare_exchange_strong(&owner.state, &expected, OWNER_STOPPED))
        return;
    owner.header->stop = owner.cause = cause;
    owner_new_generation();
}

bool owner_set_paused(bool paused)
{
    owner.has_been_paused |= paused;
    bool changes = atomic_exchange(&owner.is_paused, paused) != paused;
    owner_header()->paused = paused;
    if (changes)
        owner_new_generation();
    return changes;
}

bool owner_is_paused(void)
{
    return owner.is_paused;
}

bool owner_has_been_paused(void)
{
    return owner.has_been_paused;
}

void owner_notice_fork(int pid)
{
    if (wipe_on_fork.generation && pid != owner.pid) {
        wipe_on_fork.generation = 0;
        wipe_on_fork.lock = 0;
    }
}

unsigned owner_lineage(void)
{
    return owner.lineage;
}

bool owner_is_first_process(void)
{
    return owner.pid == plan->root_pid && !owner.was_forked;
}

void owner_new_generation(void)
{
    /* A generation of 0 marks a new child, and must stay until owner_take. A signal handler may
     * fork at any instant, hence the compare-and-swap. */
    uint64_t seen = wipe_on_fork.generation;
    while (seen &&
           !atomic_compare_exchange_weak(&wipe_on_fork.generation, &seen, ++last_generation))
        continue;
}

uint64_t owner_count(enum rec_count count)
{
    return atomic_fetch_add_explicit(&owner_header()->counts[count], 1, memory_order_relaxed);
}

uint64_t owner_time_ns(void)
{
    uint64_t now = kernel_time_ns(), start = owner_header()->start_ns;
    return now > start ? now - start : 0;
}
