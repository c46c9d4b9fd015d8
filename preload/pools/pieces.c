#include "preload/pools/pieces.h"

#include "preload/calls/method.h"
#include "preload/count/rows.h"
#include "preload/pools/pools.h"
#include "preload/process/file_policy.h"
#include "preload/process/guard.h"
#include "preload/process/timeline.h"

bool pieces_are_followed(void)
{
    return method.allocated == exact_method.allocated;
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
    if (!pools_free(self, (uintptr_t)pool, (uintptr_t)piece) && !owner_has_been_paused() &&
        !is_forked())
        owner_count(REC_POOL_MISUSES);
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
