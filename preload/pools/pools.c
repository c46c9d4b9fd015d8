#include "preload/pools/pools.h"

#include <string.h>

#include "preload/count/blocks.h"
#include "preload/count/ledger.h"
#include "preload/count/rows.h"
#include "preload/os/kernel.h"
#include "preload/pools/range_tree.h"
#include "preload/store/owner.h"

enum { MAX_NAMED_POOLS = 1000, EAGER_TRIES = 200, TURN_WAIT_NS = 20000, MAX_NESTING = 16 };

static struct {
    /* A lock of their own, which leaves signals alone: a handler's call cannot get past the hook.
     */
    _Atomic(struct thread_state *) holder;
    struct parcel *pools, *outermost;
    struct rec_pool *others;
    unsigned named_count;
    int64_t carved_bytes, carved_at_peak;
    uint64_t peaks_seen;
} state;

/* A writer finds itself the holder if a handler has jumped out of its last call. */
static void take_turn(struct thread_state *self)
{
    struct thread_state *seen = NULL;
    for (int tries = 0; !atomic_compare_exchange_weak(&state.holder, &seen, self) && seen != self;
         tries++, seen = NULL)
        if (tries > EAGER_TRIES)
            kernel_sleep_ns(TURN_WAIT_NS);
}

static void end_turn(void)
{
    atomic_store_explicit(&state.holder, NULL, memory_order_release);
}

static struct parcel *exactly(struct parcel *tree, uintptr_t address)
{
    struct parcel *found = range_tree_up_to(tree, address);
    return found && found->piece.start == address ? found : NULL;
}

static struct parcel *holding(struct parcel *tree, uintptr_t address)
{
    struct parcel *found = range_tree_up_to(tree, address);
    return found && (address == found->piece.start ||
                     address - found->piece.start < found->piece.size + found->piece.slack)
               ? found
               : NULL;
}

/* Carving leaves the level alone. Of the moments at the peak's height, the one with most carved
 * says most, so that becomes the peak. */
static void before_a_piece_ends(struct thread_state *self)
{
    level_mark_peak(&self->level);
    const union rec_mark *mark = &self->level.header->mark;
    if (mark->peaks != state.peaks_seen)
        state.carved_at_peak = -1;
    if (state.carved_bytes > state.carved_at_peak &&
        (level_mark_again(&self->level) || state.carved_at_peak < 0))
        state.carved_at_peak = state.carved_bytes;
    state.peaks_seen = mark->peaks;
}

static void lend(struct thread_state *self, struct parcel *lender, int64_t bytes)
{
    lender->piece.lent_bytes += (uint64_t)bytes;
    lender->record->unused_bytes -= bytes;
    state.carved_bytes += bytes;
    ledger_book(self, lender->piece.row, (struct entry){.bytes = -bytes, .is_transfer = true});
}

static void end_parcel(struct thread_state *self, struct parcel *parcel)
{
    int64_t size = (int64_t)parcel->piece.size;
    while (parcel->inside)
        end_parcel(self, parcel->inside);
    if (parcel->record)
        parcel->record->unused_bytes -= size;
    range_tree_remove(parcel->around ? &parcel->around->inside : &state.outermost, parcel);
    if (parcel->pool) {
        if (parcel->around)
            lend(self, parcel->around, -size);
        else
            level_fall(&self->level, size);
        ledger_book(self, parcel->piece.row,
                    (struct entry){.bytes = -size, .time = size, .frees = 1});
        parcel->pool->record->used_bytes -= size;
        parcel->pool->record->pieces--;
        parcel->previous->next = parcel->next;
        if (parcel->next)
            parcel->next->previous = parcel->previous;
    }
    parcel_free(parcel);
}

/* One with no record of its own is forgotten while it is empty, so short-lived pools stay bounded.
 */
static void forget_if_idle(struct parcel *pool)
{
    if (!pool || pool->next || pool->record != state.others)
        return;
    range_tree_remove(&state.pools, pool);
    parcel_free(pool);
}

static struct rec_pool *new_record(uintptr_t name, uint32_t row)
{
    bool is_named = state.named_count < MAX_NAMED_POOLS;
    if (!is_named && state.others)
        return state.others;
    uint32_t id = store_add_record(&(struct rec_pool){.record.kind = REC_POOL,
                                                      .node = is_named ? row_at(row)->node : 0,
                                                      .address = is_named ? name : 0},
                                   sizeof(struct rec_pool), NULL);
    struct rec_pool *record = id ? store_record(id) : NULL;
    state.named_count += is_named;
    return is_named ? record : (state.others = record);
}

static struct parcel *find_or_add_pool(uintptr_t name, uint32_t row)
{
    struct parcel *pool = exactly(state.pools, name);
    struct rec_pool *record = pool ? NULL : new_record(name, row);
    if (!record || !(pool = parcel_new()))
        return pool;
    pool->piece.start = name;
    pool->record = record;
    range_tree_add(&state.pools, pool);
    return pool;
}

/* No block that starts before another parcel reaches past that. */
static struct parcel *adopt_block(uintptr_t address)
{
    const struct parcel *before = range_tree_up_to(state.outermost, address);
    struct found_block found = blocks_find_around(address, before ? before->piece.start + 1 : 0);
    struct parcel *parcel = found.block.row && blocks_watch(found.start) ? parcel_new() : NULL;
    if (!parcel)
        return NULL;
    parcel->piece = (struct pool_piece){parcel->piece.older, found.start, found.block.size,
                                        .row = found.block.row, .slack = (uint8_t)found.slack};
    range_tree_add(&state.outermost, parcel);
    return parcel;
}

/* The innermost parcel that holds the address, having ended any piece of the pool's own there. */
static struct parcel *find_lender(struct thread_state *self, const struct parcel *pool,
                                  uintptr_t address)
{
    struct parcel *lender = NULL, *next = holding(state.outermost, address);
    next = next ? next : adopt_block(address);
    for (int depth = 0; next; next = holding(lender->inside, address), depth++) {
        if (next->pool == pool || depth == MAX_NESTING) {
            owner_count(REC_POOL_MISUSES);
            before_a_piece_ends(self);
            end_parcel(self, next);
            break;
        }
        lender = next;
    }
    return lender;
}

/* Ends the pieces that the new one overlaps. False if it does not fit in what is around it. */
static bool make_room(struct thread_state *self, struct parcel *lender, uintptr_t address,
                      uint64_t size)
{
    if (address + size < address || size > INT64_MAX / 2 ||
        (lender && address + size > lender->piece.start + lender->piece.size + lender->piece.slack))
        return false;
    for (struct parcel *other; size &&
                               (other = range_tree_up_to(lender ? lender->inside : state.outermost,
                                                         address + size - 1)) &&
                               other->piece.start >= address;) {
        if (!other->pool)
            return false;
        owner_count(REC_POOL_MISUSES);
        end_parcel(self, other);
    }
    return !lender || size <= lender->piece.size - lender->piece.lent_bytes;
}

static void add_piece(struct thread_state *self, struct parcel *pool, struct parcel *lender,
                      struct parcel *parcel)
{
    int64_t size = (int64_t)parcel->piece.size;
    parcel->piece.kind = !lender ? PIECE_ELSEWHERE : lender->pool ? PIECE_IN_PIECE : PIECE_IN_BLOCK;
    parcel->around = lender;
    parcel->previous = parcel->pool = pool;
    parcel->next = pool->next;
    if (pool->next)
        pool->next->previous = parcel;
    pool->next = parcel;
    range_tree_add(lender ? &lender->inside : &state.outermost, parcel);
    if (lender && !lender->record)
        (lender->record = pool->record)->unused_bytes += (int64_t)lender->piece.size;
    ledger_book(
        self, parcel->piece.row,
        (struct entry){.bytes = size, .time = size, .allocations = 1, .size = parcel->piece.size});
    if (lender)
        lend(self, lender, size);
    else
        level_rise(&self->level, size);
    struct rec_pool *record = pool->record;
    record->pieces++;
    if ((record->used_bytes += size) > record->most_used_bytes) {
        record->most_used_bytes = record->used_bytes;
        record->unused_bytes_then = record->unused_bytes;
    }
}

void pools_allocate(struct thread_state *self, uintptr_t pool_name, uintptr_t address,
                    uint64_t size, uint32_t row)
{
    take_turn(self);
    struct parcel *pool = row ? find_or_add_pool(pool_name, row) : NULL;
    struct parcel *lender = pool ? find_lender(self, pool, address) : NULL;
    bool fits = pool && make_room(self, lender, address, size);
    struct parcel *parcel = fits ? parcel_new() : NULL;
    if (pool && !fits)
        owner_count(REC_POOL_MISUSES);
    if (parcel) {
        parcel->piece = (struct pool_piece){parcel->piece.older, address, size, .row = row};
        add_piece(self, pool, lender, parcel);
    }
    forget_if_idle(pool);
    end_turn();
}

bool pools_free(struct thread_state *self, uintptr_t pool_name, uintptr_t address)
{
    take_turn(self);
    struct parcel *pool = exactly(state.pools, pool_name),
                  *parcel = pool ? holding(state.outermost, address) : NULL;
    while (parcel && parcel->pool != pool)
        parcel = holding(parcel->inside, address);
    bool is_found = parcel && parcel->piece.start == address;
    if (is_found) {
        before_a_piece_ends(self);
        end_parcel(self, parcel);
        forget_if_idle(pool);
    }
    end_turn();
    return is_found;
}

void pools_clear(struct thread_state *self, uintptr_t pool_name)
{
    take_turn(self);
    struct parcel *pool = exactly(state.pools, pool_name);
    if (pool)
        before_a_piece_ends(self);
    while (pool && pool->next)
        end_parcel(self, pool->next);
    forget_if_idle(pool);
    end_turn();
}

void pools_lose_block(struct thread_state *self, uintptr_t address)
{
    if (!__atomic_load_n(&state.named_count, __ATOMIC_RELAXED))
        return;
    take_turn(self);
    struct parcel *parcel = holding(state.outermost, address);
    if (parcel && !parcel->pool) {
        before_a_piece_ends(self);
        end_parcel(self, parcel);
    }
    end_turn();
}

void pools_describe(struct process_layout *layout)
{
    range_tree_describe(layout);
}

void pools_after_fork(void)
{
    memset(&state, 0, sizeof state);
    range_tree_forget_all();
}
