#include "analyzer/tracing/halt.h"

#include <errno.h>
#include <unistd.h>

#include "analyzer/proc/process.h"
#include "common/system_call.h"

enum {
    LONGEST_WAIT_NS = 2000000000,
    FEWEST_ROUNDS = 100,
    MOST_WAITS = 10,
    VFORK_WAIT_NS = 500000000,
    STEP_MICROSECONDS = 20,
    WAKING_NS = 200000,
    ROUNDS_PER_FREE_RUN = 200,
    STALLS_BEFORE_FREE_RUN = 3,
    MOST_DOUBLINGS = 11
};

static void seize_if_new(pid_t thread, void *context)
{
    struct halt *halt = context;
    uint32_t fresh = (uint32_t)halt->threads.count;
    if (halt->refusal || thread == halt->waiting_thread ||
        id_map_intern(&halt->known, (uint64_t)thread, fresh) != fresh)
        return;
    struct tracee tracee;
    int cause = tracee_seize(&tracee, thread, halt->libc);
    halt->refusal = cause == ESRCH ? 0 : cause;
    tracee_await(&tracee, monotonic_ns() + WAKING_NS); /* To undo an interruption soon. */

    array_push(&halt->threads, tracee);
}

static void seize_unless_main(pid_t thread, void *context)
{
    if (thread != ((struct halt *)context)->pid)
        seize_if_new(thread, context);
}

/* A child that is traced as it calls exec gains no privileges, so it first gets time for that. */
static bool stop_stand_in(struct halt *halt, size_t index, uint64_t until_ns)
{
    pid_t thread = halt->threads.items[index].thread, child;
    uint64_t patience_ns = halt->has_met_stand_in ? 0 : VFORK_WAIT_NS;
    if (tracee_await(&halt->threads.items[index], monotonic_ns() + patience_ns) != TRACEE_RUNS ||
        !(child = proc_vfork_child(thread)))
        return false;
    halt->has_met_stand_in = true;
    seize_if_new(child, halt);
    uint32_t place = id_map_get(&halt->known, (uint64_t)child);
    if (place == NO_ID)
        return false;
    halt->threads.items[place].stands_in_for = thread;
    return tracee_await(&halt->threads.items[place], until_ns) == TRACEE_STOPPED &&
           proc_vfork_child(thread) == child;
}

static bool stop_one(struct halt *halt, size_t index, uint64_t until_ns)
{
    if (halt->takes_stand_ins && stop_stand_in(halt, index, until_ns))
        return true;
    struct tracee *tracee = &halt->threads.items[index];
    if (tracee_await(tracee, until_ns) == TRACEE_RUNS)
        return false;
    if (tracee->stands_in_for && proc_vfork_child(tracee->stands_in_for) != tracee->thread)
        tracee_release(tracee);
    return true;
}

/* Only a thread that runs can start another, so the list is whole once a pass adds none. */
static bool stop_all(struct halt *halt, uint64_t until_ns, struct error *error)
{
    for (size_t before = SIZE_MAX; before != halt->threads.count;) {
        for (size_t i = 0; i < halt->threads.count; i++)
            if (!stop_one(halt, i, until_ns))
                return error_set(
                    error,
                    "thread %d does not stop: it waits in the kernel, for a disk or a vfork child",
                    (int)halt->threads.items[i].thread);
        if (halt->refusal)
            return remote_refusal(halt->pid, halt->refusal, error);
        before = halt->threads.count;
        proc_visit_threads(halt->pid, seize_unless_main, halt);
        seize_if_new(halt->pid, halt); /* tracee.h says why it comes last. */
        before = halt->refusal ? SIZE_MAX : before;
    }
    return true;
}

struct progress {
    unsigned rounds, stalls;
    uintptr_t places; /* A digest of where the threads were that had to go on. */
};

/* Lets the threads at unsuitable places run for a moment, and returns one of them, or 0. If they
 * have not moved since the last time, they got no processor or wait for another thread. So the
 * steps then grow, to longer than a crowded machine keeps a thread waiting, and all take them. */
static pid_t let_some_go_on(struct halt *halt, struct progress *progress)
{
    uintptr_t places = 0;
    pid_t found = 0;
    for (size_t i = 0; i < halt->threads.count; i++) {
        struct tracee *tracee = &halt->threads.items[i];
        if (tracee->state == TRACEE_STOPPED && halt->must_go_on(tracee, halt->context)) {
            found = tracee->thread;
            places += tracee->registers.program_counter + tracee->registers.stack_pointer;
            tracee_continue(tracee);
        }
    }
    if (!found)
        return 0;
    progress->stalls = places == progress->places ? progress->stalls + 1 : 0;
    progress->places = places;
    bool lets_all =
        ++progress->rounds % ROUNDS_PER_FREE_RUN == 0 || progress->stalls >= STALLS_BEFORE_FREE_RUN;
    for (size_t i = 0; lets_all && i < halt->threads.count; i++)
        tracee_continue(&halt->threads.items[i]);
    usleep(STEP_MICROSECONDS << (progress->stalls < MOST_DOUBLINGS ? progress->stalls
                                                                   : MOST_DOUBLINGS));
    for (size_t i = 0; i < halt->threads.count; i++)
        tracee_ask_to_stop(&halt->threads.items[i]);
    return found;
}

/* On a crowded machine the time can pass in a few rounds, before a thread has had a processor. */
static bool has_tried_enough(const struct progress *progress, uint64_t start_ns)
{
    uint64_t waits = (monotonic_ns() - start_ns) / LONGEST_WAIT_NS;
    return waits >= (progress->rounds < FEWEST_ROUNDS ? MOST_WAITS : 1);
}

bool halt_begin(struct halt *halt, struct error *error)
{
    uint64_t start_ns = monotonic_ns();
    pid_t unsuited = 0;
    for (struct progress progress = {0}; stop_all(halt, monotonic_ns() + LONGEST_WAIT_NS, error);) {
        if (unsuited && has_tried_enough(&progress, start_ns))
            return error_set(error, "thread %d stays %s", (int)unsuited, halt->unsuitable);
        if (!(unsuited = let_some_go_on(halt, &progress)))
            return true;
    }
    return false;
}

void halt_end(struct halt *halt)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < halt->threads.count; i++) {
            struct tracee *tracee = &halt->threads.items[i];
            if ((tracee->thread == halt->pid) != (pass == 0)) /* The main thread goes first. */
                continue;
            tracee_await(tracee, 0);
            tracee_release(tracee);
        }
    }
    array_free(&halt->threads);
    id_map_free(&halt->known);
}
