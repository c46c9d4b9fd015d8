/* The pieces that programs carve from their pools. A piece inside a recorded block, or inside
 * another pool's piece, takes its bytes from that; any other adds to the heap. A function that
 * takes `self` is called with a hook under way. */
#include "preload/pools/pools.h"

#include <string.h>

#include "preload/calls/general.h"
#include "preload/calls/operators.h"
#include "preload/calls/pipeline.h"
#include "preload/count/blocks.h"
#include "preload/count/ledger.h"
#include "preload/count/rows.h"
#include "preload/count/thread_state.h"
#include "preload/pools/range_tree.h"
#include "preload/pools/serial.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/guard.h"
#include "preload/process/timeline.h"
#include "preload/store/owner.h"

enum { MAX_NAMED_POOLS = 1000, MAX_NESTING = 16 };

static struct {
    struct treap_node *pools, *outermost;
    struct rec_pool *others;
    unsigned named_count;
    int64_t carved_bytes, carved_at_peak;
    uint64_t peaks_seen;
} state; /* Only the thread whose turn it is touches this; see serial.h. */

static void set_use(struct pool_range *range, int use)
{
    keep_order();
    range->use = use;
    keep_order();
}

static void link_range(struct pool_range *range)
{
    struct pool_range *pool = range->pool;
    if (pool) {
        range->previous = pool;
        range->next = pool->next;
        if (pool->next)
            pool->next->previous = range;
        pool->next = range;
    }
    range_tree_add(range->use == RANGE_IS_POOL ? &state.pools
                   : range->around             ? &range->around->inside
                                               : &state.outermost,
                   range);
}

/* A handler has jumped out of a call. Only the piece that it was at may be miscounted. */
static void repair(void)
{
    state.pools = state.outermost = NULL;
    pool_ranges_unlink_all(link_range);
}

static struct pool_range *exactly(struct treap_node *tree, uintptr_t address)
{
    struct pool_range *found = range_tree_up_to(tree, address);
    return found && found->piece.start == address ? found : NULL;
}

static struct pool_range *holding(struct treap_node *tree, uintptr_t address)
{
    struct pool_range *found = range_tree_up_to(tree, address);
    return found && (address == found->piece.start ||
                     address - found->piece.start < found->piece.size + found->piece.slack)
               ? found
               : NULL;
}

/* Carving a piece from a block does not change the live total, so the heap may stand at its peak
 * for many moments. The one with the most bytes in pieces tells the user most, so it is made the
 * peak. */
static void before_a_piece_ends(struct thread_state *self)
{
    live_note_peak(&self->live);
    const union rec_high_water *mark = &self->live.header->high_water;
    if (mark->peaks != state.peaks_seen)
        state.carved_at_peak = -1;
    if (state.carved_bytes > state.carved_at_peak &&
        (live_repeat_peak(&self->live) || state.carved_at_peak < 0))
        state.carved_at_peak = state.carved_bytes;
    state.peaks_seen = mark->peaks;
}

static void carve(struct thread_state *self, struct pool_range *container, int64_t bytes)
{
    container->piece.carved_bytes += (uint64_t)bytes;
    container->record->unused_bytes -= bytes;
    state.carved_bytes += bytes;
    ledger_book(self, container->piece.row, (struct entry){.bytes = -bytes, .is_transfer = true});
}

/* A range with row 0 is ignored. It keeps its place in the trees, but has no bytes to give or to
 * take, so a piece takes its bytes from the nearest range around it that counts. NULL if none does.
 */
static struct pool_range *counted_container(const struct pool_range *range)
{
    struct pool_range *container = range->around;
    while (container && !container->piece.row)
        container = container->around;
    return container;
}

static void end_range(struct thread_state *self, struct pool_range *range)
{
    int64_t size = (int64_t)range->piece.size;
    while (range->inside)
        end_range(self, pool_range_of(range->inside));
    set_use(range, RANGE_IS_UNUSED);
    if (range->record)
        range->record->unused_bytes -= size;
    range_tree_remove(range->around ? &range->around->inside : &state.outermost, range);
    if (range->pool && range->piece.row) {
        struct pool_range *container = counted_container(range);
        if (container)
            carve(self, container, -size);
        else
            live_fall(&self->live, size);
        ledger_book(self, range->piece.row,
                    (struct entry){.bytes = -size, .time = size, .frees = 1});
        range->pool->record->used_bytes -= size;
        range->pool->record->pieces--;
    }
    if (range->pool) {
        range->previous->next = range->next;
        if (range->next)
            range->next->previous = range->previous;
    }
    pool_range_free(range);
}

/* One with no record of its own is forgotten while it is empty, so short-lived pools stay bounded.
 */
static void forget_if_idle(struct pool_range *pool)
{
    if (!pool || pool->next || pool->record != state.others)
        return;
    set_use(pool, RANGE_IS_UNUSED);
    range_tree_remove(&state.pools, pool);
    pool_range_free(pool);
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

static struct pool_range *find_or_add_pool(uintptr_t name, uint32_t row)
{
    struct pool_range *pool = exactly(state.pools, name);
    struct rec_pool *record = pool ? NULL : new_record(name, row);
    if (!record || !(pool = pool_range_new()))
        return pool;
    pool->piece.start = name;
    pool->record = record;
    set_use(pool, RANGE_IS_POOL);
    link_range(pool);
    return pool;
}

/* No block that starts before another range reaches past that. */
static struct pool_range *adopt_block(uintptr_t address)
{
    const struct pool_range *before = range_tree_up_to(state.outermost, address);
    struct found_block found = blocks_find_around(address, before ? before->piece.start + 1 : 0);
    struct pool_range *range =
        is_block(found.block) && blocks_watch(found.start) ? pool_range_new() : NULL;
    if (!range)
        return NULL;
    range->piece.start = found.start;
    range->piece.size = found.block.size;
    range->piece.row = found.block.has_ignored_bytes ? 0 : found.block.row;
    range->piece.slack = (uint8_t)found.slack;
    set_use(range, RANGE_IS_MEMORY);
    link_range(range);
    return range;
}

/* The innermost range that holds the address, having ended any piece of the pool's own there. */
static struct pool_range *find_container(struct thread_state *self, const struct pool_range *pool,
                                         uintptr_t address)
{
    struct pool_range *container = NULL, *next = holding(state.outermost, address);
    next = next ? next : adopt_block(address);
    for (int depth = 0; next; next = holding(container->inside, address), depth++) {
        if (next->pool == pool || depth == MAX_NESTING) {
            owner_count(REC_POOL_MISUSES);
            before_a_piece_ends(self);
            end_range(self, next);
            break;
        }
        container = next;
    }
    return container;
}

/* Ends the pieces that the new one overlaps. False if it does not fit in what is around it. */
static bool make_room(struct thread_state *self, struct pool_range *container, uintptr_t address,
                      uint64_t size)
{
    if (address + size < address || size > INT64_MAX / 2 ||
        (container &&
         address + size > container->piece.start + container->piece.size + container->piece.slack))
        return false;
    for (struct pool_range *other;
         size &&
         (other = range_tree_up_to(container ? container->inside : state.outermost,
                                   address + size - 1)) &&
         other->piece.start >= address;) {
        if (!other->pool)
            return false;
        owner_count(REC_POOL_MISUSES);
        end_range(self, other);
    }
    return !container || size <= container->piece.size - container->piece.carved_bytes;
}

static void add_piece(struct thread_state *self, struct pool_range *pool,
                      struct pool_range *container, struct pool_range *range)
{
    int64_t size = (int64_t)range->piece.size;

    range->around = container;
    range->pool = pool;
    set_use(range, RANGE_IS_MEMORY);
    link_range(range);
    if (!range->piece.row)
        return;
    container = counted_container(range);
    range->piece.kind = !container        ? PIECE_ELSEWHERE
                        : container->pool ? PIECE_IN_PIECE
                                          : PIECE_IN_BLOCK;
    if (container && !container->record)
        (container->record = pool->record)->unused_bytes += (int64_t)container->piece.size;
    ledger_book(
        self, range->piece.row,
        (struct entry){.bytes = size, .time = size, .allocations = 1, .size = range->piece.size});
    if (container)
        carve(self, container, size);
    else
        live_rise(&self->live, size);
    struct rec_pool *record = pool->record;
    if (!record->node && record->address)
        record->node = row_at(range->piece.row)->node; /* Its first pieces were ignored. */
    record->pieces++;
    if ((record->used_bytes += size) > record->most_used_bytes) {
        record->most_used_bytes = record->used_bytes;
        record->unused_bytes_then = record->unused_bytes;
    }
}

static void allocate(struct thread_state *self, uintptr_t pool_name, uintptr_t address,
                     uint64_t size, uint32_t row)
{
    struct pool_range *pool = find_or_add_pool(pool_name, row);
    struct pool_range *container = pool ? find_container(self, pool, address) : NULL;
    bool fits = pool && make_room(self, container, address, size);
    struct pool_range *range = fits ? pool_range_new() : NULL;
    if (pool && !fits)
        owner_count(REC_POOL_MISUSES);
    if (range) {
        range->piece.start = address;
        range->piece.size = size;
        range->piece.row = row;
        add_piece(self, pool, container, range);
    }
    forget_if_idle(pool);
}

static bool release(struct thread_state *self, uintptr_t pool_name, uintptr_t address)
{
    struct pool_range *pool = exactly(state.pools, pool_name),
                      *range = pool ? holding(state.outermost, address) : NULL;
    while (range && range->pool != pool)
        range = holding(range->inside, address);
    bool is_found = range && range->piece.start == address;
    if (is_found) {
        before_a_piece_ends(self);
        end_range(self, range);
        forget_if_idle(pool);
    }
    return is_found;
}

static void clear(struct thread_state *self, uintptr_t pool_name)
{
    struct pool_range *pool = exactly(state.pools, pool_name);
    if (pool)
        before_a_piece_ends(self);
    while (pool && pool->next)
        end_range(self, pool->next);
    forget_if_idle(pool);
}

static void lose_block(struct thread_state *self, uintptr_t address)
{
    struct pool_range *range = holding(state.outermost, address);
    if (range && !range->pool) {
        before_a_piece_ends(self);
        end_range(self, range);
    }
}

static void perform(struct thread_state *self, const struct pool_call *call)
{
    if (call->kind == POOL_ALLOCATE)
        allocate(self, call->pool, call->address, call->size, call->row);
    else if (call->kind == POOL_CLEAR)
        clear(self, call->pool);
    else if (call->kind == POOL_LOSE_BLOCK)
        lose_block(self, call->address);
    else if (!release(self, call->pool, call->address) && call->kind == POOL_FREE)
        owner_count(REC_POOL_MISUSES);
}

static const struct serial_work work = {perform, repair};

/* `row` is the thread's own, for the piece's stack; or 0 if that is ignored. */
static void pools_allocate(struct thread_state *self, uintptr_t pool, uintptr_t address,
                           uint64_t size, uint32_t row)
{
    serial_submit(self, &(struct pool_call){POOL_ALLOCATE, row, pool, address, size}, &work);
}

/* With `must_exist`, it counts as a misuse if the pool has no such piece. */
static void pools_free(struct thread_state *self, uintptr_t pool, uintptr_t address,
                       bool must_exist)
{
    serial_submit(self,
                  &(struct pool_call){must_exist ? POOL_FREE : POOL_FREE_IF_KNOWN, .pool = pool,
                                      .address = address},
                  &work);
}

static void pools_clear(struct thread_state *self, uintptr_t pool)
{
    serial_submit(self, &(struct pool_call){POOL_CLEAR, .pool = pool}, &work);
}

/* A watched block is being given back, and any pieces in it end with it. */
static void pools_lose_block(struct thread_state *self, uintptr_t address)
{
    if (__atomic_load_n(&state.named_count, __ATOMIC_RELAXED))
        serial_submit(self, &(struct pool_call){POOL_LOSE_BLOCK, .address = address}, &work);
}

/* A child starts with none. What it inherited counts for the blocks that the pieces lay in. */
static void pools_after_fork(void)
{
    serial_after_fork();
    memset(&state, 0, sizeof state);
    range_tree_forget_all();
}

static bool pieces_are_followed(void)
{
    return selection == SELECT_EVERY_BLOCK;
}

static struct thread_state *enter(hook_frame frame, enum purpose purpose)
{
    struct thread_state *self = hook_enter(frame, purpose);
    if (!self || pieces_are_followed())
        return self;
    if (!owner_header()->counts[REC_POOL_CALLS_IGNORED])
        owner_count(REC_POOL_CALLS_IGNORED);
    hook_leave(self);
    return NULL;
}

static bool is_forked(void)
{
    return owner_header()->inherited_bytes >= 0;
}

void piece_allocated(const void *pool, const void *piece, uint64_t size, hook_frame frame)
{
    struct thread_state *self = piece ? enter(frame, TO_ALLOCATE) : NULL;
    if (!self)
        return;
    if (is_forked())
        file_create_now(); /* Its blocks must be inherited whole before any is carved. */
    bool is_due = timeline_spend(self, (int64_t)(size % INT32_MAX));
    if (is_due)
        timeline_before(self);
    pools_allocate(self, (uintptr_t)pool, (uintptr_t)piece, size,
                   rows_for_stack(self, frame, NO_CALLEE));
    if (is_due)
        timeline_after(self);
    hook_leave(self);
}

void piece_freed(const void *pool, const void *piece, hook_frame frame)
{
    struct thread_state *self = piece ? enter(frame, TO_RELEASE) : NULL;
    if (!self)
        return;
    pools_free(self, (uintptr_t)pool, (uintptr_t)piece, !owner_has_been_paused() && !is_forked());
    hook_leave(self);
}

void pieces_cleared(const void *pool, hook_frame frame)
{
    struct thread_state *self = enter(frame, TO_RELEASE);
    if (!self)
        return;
    pools_clear(self, (uintptr_t)pool);
    hook_leave(self);
}

/* A program's own operator new may carve up a block from malloc, and is then a pool. Its first
 * result tells. */
static _Atomic enum { UNDECIDED, CARVES, STANDS_APART } own_operators;

static uintptr_t call_own_operator(void *original, bool is_delete, const uintptr_t *words,
                                   hook_frame frame, enum callee callee)
{
    struct thread_state *self = hook_enter(frame, is_delete ? TO_RELEASE : TO_ALLOCATE);
    if (self && is_delete)
        pools_free(self, (uintptr_t)&own_operators, words[0], false);
    void *block = ((operator_function *)original)(words[0], words[1], words[2]);
    if (self && !is_delete && block && own_operators == UNDECIDED)
        own_operators =
            is_block(blocks_find_around((uintptr_t)block, 0).block) ? CARVES : STANDS_APART;
    if (self && !is_delete && block && own_operators == CARVES)
        pools_allocate(self, (uintptr_t)&own_operators, (uintptr_t)block, words[0],
                       rows_for_stack(self, frame, callee));
    else if (!is_delete)
        return (uintptr_t)finish_allocation(self, block, words[0], frame, callee);
    if (self)
        hook_leave(self);
    return (uintptr_t)block;
}

static bool takes_own_operator(void *original, bool is_delete, const uintptr_t *arguments,
                               hook_frame frame, enum callee callee, uintptr_t *result)
{
    if (own_operators == STANDS_APART || !pieces_are_followed())
        return false;
    *result = call_own_operator(original, is_delete, arguments, frame, callee);
    return true;
}

const struct feature pools_feature = {.forked = pools_after_fork,
                                      .describe = range_tree_describe,
                                      .watched_block_ends = pools_lose_block,
                                      .takes_own_operator = takes_own_operator};
