#include "preload/count/thread_state.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>

#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/plan.h"

enum {
    /* Past this many, threads that follow finished ones share an identity, so that a server with
     * a thread for each request stays bounded. */
    MAX_NAMED_THREADS = 1022,
    /* Looking at a few thread states for each new thread keeps the idle ones to a fixed share. */
    PROBES_PER_CLAIM = 8,
};

static struct thread_state stand_in_state = {.busy = (hook_frame)&stand_in_state};
_Thread_local struct thread_state *this_thread = &stand_in_state;

/* Under the lock. Numbers go on in a child, so that its threads' rows are told from older ones. */
static struct thread_state *states, *next_to_probe;
static uint32_t next_number = REC_THREAD_FIRST, first_own_number = REC_THREAD_FIRST;

struct thread_state *thread_state_current(void)
{
    struct thread_state *self = this_thread;
    return self->lineage == owner_lineage() && owner_has_recording() ? self : NULL;
}

hook_frame thread_state_hook_under_way(void)
{
    return this_thread == &stand_in_state ? NULL : this_thread->busy;
}

static struct thread_state *new_state(void)
{
    static const struct rec_totals no_totals = {.record.kind = REC_TOTALS};
    struct thread_state *state = memory_take(sizeof *state);
    if (!state || !stream_extend(&state->log, REC_CHUNK_LOG, 0) ||
        !unwinder_prepare(&state->unwinder) ||
        !(state->totals_id = store_add_record(&no_totals, sizeof no_totals, NULL)))
        return NULL;
    state->totals = store_record(state->totals_id);
    state->alignment_mask = (uint64_t)plan->options.alignment - 1;
    state->admin_bytes_and_one = (uint64_t)plan->options.heap_admin + 1;
    state->lineage = owner_lineage();
    state->next = states;
    states = state;
    return state;
}

static bool thread_has_ended(const struct thread_state *state)
{
    if (state->thread_id)
        return system_call(SYS_tgkill, system_call(SYS_getpid), state->thread_id, 0) == -ESRCH;
    return __atomic_load_n(&state->life.__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_OWNER_DIED;
}

/* Emulators keep no robust lists, but there too a handle is used again only after its thread. */
static struct thread_state *orphaned_state(void)
{
    for (unsigned probe = 0; probe < PROBES_PER_CLAIM && states; probe++) {
        struct thread_state *state = next_to_probe ? next_to_probe : states;
        next_to_probe = state->next;
        if (thread_has_ended(state) || pthread_equal(state->handle, pthread_self()))
            return state;
    }
    return NULL;
}

static void tie_to_thread(struct thread_state *state)
{
    state->handle = pthread_self();
    /* A robust mutex stays on its thread's list, so its memory could never be given back. */
    if (loader_has_attached_us()) {
        state->thread_id = own_thread_id();
        return;
    }
    if (thread_has_ended(state) && pthread_mutex_trylock(&state->life) == EOWNERDEAD) {
        pthread_mutex_consistent(&state->life);
        return;
    }
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&state->life, &attributes);
    (void)pthread_mutex_trylock(&state->life); /* It is new, so this cannot fail. */
}

/* Rows belong to a number, so with a new one the thread state starts on new rows. */
static bool take_identity(struct thread_state *state, bool is_reused)
{
    bool is_named = !is_reused || (next_number - first_own_number) / 2 < MAX_NAMED_THREADS;
    if (!is_named && !state->identity)
        return true;
    if (next_number >= REC_THREAD_LIMIT) {
        owner_stop(REC_NO_MEMORY);
        return false;
    }
    struct rec_thread identity = {.record.kind = REC_THREAD, .number = next_number};
    uint32_t id = 0;
    if (is_named) {
        /* A child made past libc has its parent's thread id there. */
        identity.tid = own_thread_id();
        if (next_number == first_own_number && __libc_single_threaded)
            identity.tid = owner_header()->pid;
        system_call(SYS_prctl, PR_GET_NAME, identity.name);
        id = store_add_record(&identity, sizeof identity, NULL);
    }
    state->identity = id ? store_record(id) : NULL;
    state->thread_stamp = (uint64_t)(next_number + !id) << REC_THREAD_SHIFT;
    next_number += 2;
    id_table_clear(&state->row_index);
    return true;
}

struct thread_state *thread_state_claim(void)
{
    struct thread_state *state = orphaned_state();
    bool is_reused = state != NULL;
    if (!is_reused && !(state = new_state()))
        return NULL;
    tie_to_thread(state);
    live_join(&state->live, state->totals);
    if (!take_identity(state, is_reused))
        return NULL;
    state->newest_block = state->generation = 0;
    state->ready_generation = state->unwinder_generation = 0;
    state->busy = NULL;
    /* The thread that forked stays in its regions. */
    state->unwinder.regions = this_thread->unwinder.regions;
    unwinder_show_regions(&state->unwinder);
    return this_thread = state;
}

struct thread_state *thread_states_only_one(void)
{
    return states && !states->next ? states : NULL;
}

bool thread_states_is_ancestor(uint32_t thread)
{
    return thread < first_own_number;
}

struct thread_state *thread_state_stand_in(void)
{
    return &stand_in_state;
}

void thread_states_describe(struct process_layout *layout)
{
    layout->first_own_thread = first_own_number;
    layout->state_offset = (intptr_t)&this_thread - (intptr_t)__builtin_thread_pointer();
    layout->generation_offset = offsetof(struct thread_state, generation);
    layout->busy_offset = offsetof(struct thread_state, busy);
}

void thread_states_rename(pthread_t handle, const char *name)
{
    lock_take();
    /* Handles are reused, and the newest thread to have had this one is the one that is meant. */
    struct thread_state *newest = NULL;
    for (struct thread_state *state = states; state; state = state->next)
        if (pthread_equal(state->handle, handle) && !thread_has_ended(state) &&
            (!newest || state->thread_stamp > newest->thread_stamp))
            newest = state;
    if (newest && newest->identity)
        strncpy(newest->identity->name, name, sizeof newest->identity->name - 1);
    lock_release();
}

static int64_t inherited_bytes(void)
{
    int64_t bytes = owner_header()->inherited_bytes;
    return bytes > 0 ? bytes : 0;
}

int64_t thread_states_live_bytes(void)
{
    lock_take();
    int64_t bytes = inherited_bytes() + owner_header()->live_bytes;
    for (const struct thread_state *state = states; state; state = state->next)
        bytes += live_held_back(&state->live);
    lock_release();
    return bytes;
}

int64_t thread_states_peak_bytes(void)
{
    int64_t live = thread_states_live_bytes();
    int64_t high =
        inherited_bytes() + __atomic_load_n(&owner_header()->high_water.high, __ATOMIC_RELAXED);
    return high > live ? high : live;
}

void thread_states_after_fork(void)
{
    states = next_to_probe = NULL;
    first_own_number = next_number;
    live_after_fork();
}
