#include "preload/pools/serial.h"

#include <string.h>

#include "preload/count/rows.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/owner.h"

enum {
    EAGER_TRIES = 200,
    NAP_NS = 20000,
    MOST_NAPS = 3000, /* About a quarter of a second, since the kernel rounds each one up. */
    MAX_QUEUED = 1 << 20,
    HOLDER_BITS = 48,
};

#define HOLDER_MASK (((uint64_t)1 << HOLDER_BITS) - 1)

static struct {
    /* The holder's state, below a count of turns that tells one of its calls from the next. */
    _Atomic uint64_t turn;
    _Atomic uint64_t stalled_turn; /* One that a thread has given up waiting for. */
    struct pool_call *queue;       /* A ring. It and both counts change under the lock. */
    _Atomic size_t added, taken;
} state;

/* A handler has jumped out of the holder's call if that thread is here again, or is in no hook. */
static bool take_turn(struct thread_state *self, const struct serial_work *work)
{
    for (int tries = 0;; tries++) {
        uint64_t seen = state.turn;
        const struct thread_state *holder = (const struct thread_state *)(seen & HOLDER_MASK);
        bool is_stalled = holder && (seen == state.stalled_turn || tries > EAGER_TRIES + MOST_NAPS);
        if (!holder || holder == self || (is_stalled && !holder->busy)) {
            uint64_t next = ((seen | HOLDER_MASK) + 1) | (uintptr_t)self;
            if (!atomic_compare_exchange_weak(&state.turn, &seen, next))
                continue;
            if (unlikely(holder != NULL))
                work->repair();
            return true;
        }
        if (is_stalled) {
            state.stalled_turn = seen;
            return false;
        }
        if (tries > EAGER_TRIES)
            kernel_sleep_ns(NAP_NS);
    }
}

static void enqueue(const struct pool_call *call)
{
    owner_count(REC_SKIPPED_CALLS);
    lock_take();
    if (!state.queue)
        state.queue = memory_map_sparse(MAX_QUEUED * sizeof *state.queue, page_size);
    if (state.added == state.taken)
        state.added = state.taken = 0;
    if (state.queue && state.added - state.taken < MAX_QUEUED)
        state.queue[state.added++ % MAX_QUEUED] = *call;
    lock_release();
}

COLD static void perform_queued(struct thread_state *self, const struct serial_work *work)
{
    for (bool has_one = true; has_one;) {
        lock_take();
        has_one = state.taken != state.added;
        struct pool_call call =
            has_one ? state.queue[state.taken++ % MAX_QUEUED] : (struct pool_call){0};
        lock_release();
        if (has_one) {
            call.row = call.row ? rows_for_node(self, row_at(call.row)->node) : 0;
            work->perform(self, &call);
            atomic_fetch_sub(&owner_header()->counts[REC_SKIPPED_CALLS], 1);
        }
    }
}

void serial_submit(struct thread_state *self, const struct pool_call *call,
                   const struct serial_work *work)
{
    if (unlikely(!take_turn(self, work))) {
        enqueue(call);
        call = NULL;
        /* The holder may have left in the meantime, having found the queue empty. */
        if (!take_turn(self, work))
            return;
    }
    do {
        if (unlikely(state.taken != state.added))
            perform_queued(self, work);
        if (call)
            work->perform(self, call);
        call = NULL;
        atomic_store_explicit(&state.turn, state.turn & ~HOLDER_MASK, memory_order_release);
    } while (unlikely(state.taken != state.added) && take_turn(self, work));
}

void serial_after_fork(void)
{
    memset(&state, 0, sizeof state);
}
