#include "preload/pools/pieces.h"

#include "preload/calls/general.h"
#include "preload/calls/operators.h"
#include "preload/calls/pipeline.h"
#include "preload/count/rows.h"
#include "preload/pools/pools.h"
#include "preload/pools/range_tree.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/guard.h"
#include "preload/process/timeline.h"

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
    pools_allocate(self, (uintptr_t)pool, (uintptr_t)piece, size, rows_for_stack(self, frame));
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
                                   hook_frame frame)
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
                       rows_for_stack(self, frame));
    else if (!is_delete)
        return (uintptr_t)finish_allocation(self, block, words[0], frame);
    if (self)
        hook_leave(self);
    return (uintptr_t)block;
}

static bool takes_own_operator(void *original, bool is_delete, const uintptr_t *arguments,
                               hook_frame frame, uintptr_t *result)
{
    if (own_operators == STANDS_APART || !pieces_are_followed())
        return false;
    *result = call_own_operator(original, is_delete, arguments, frame);
    return true;
}

const struct feature pools_feature = {.forked = pools_after_fork,
                                      .describe = range_tree_describe,
                                      .watched_block_ends = pools_lose_block,
                                      .takes_own_operator = takes_own_operator};
