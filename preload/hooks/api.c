/* What include/massline.h calls. */
#include "preload/pools/pools.h"
#include "preload/process/file_policy.h"
#include "preload/process/guard.h"
#include "preload/process/timeline.h"
#include "preload/regions/regions.h"
#include "preload/unwind/frames.h"

void massline_api_start(void);
void massline_api_stop(void);
void massline_api_snapshot(const char *label);
void massline_api_enter_region(const char *name);
void massline_api_leave_region(void);
void massline_api_read_visit(struct massline_visit *visit, size_t size);
size_t massline_api_current_bytes(void);
size_t massline_api_peak_bytes(void);
void massline_api_pool_alloc(const void *pool, const void *block, size_t size);
void massline_api_pool_free(const void *pool, const void *block);
void massline_api_pool_clear(const void *pool);

static void set_paused(bool paused, hook_frame frame)
{
    struct thread_state *self = hook_enter(frame, TO_RELEASE);
    if (!self)
        return;
    if (paused)
        timeline_snapshot(0);
    bool changes = owner_set_paused(paused);
    if (changes && paused)
        owner_count(REC_PAUSES);
    if (changes && !paused)
        timeline_snapshot(0);
    hook_leave(self);
}

EXPORT void massline_api_start(void)
{
    set_paused(false, HOOK_FRAME);
}

EXPORT void massline_api_stop(void)
{
    set_paused(true, HOOK_FRAME);
}

static const char *name_or_warning(const char *name)
{
    if (!name)
        owner_count(REC_NULL_NAMES);
    return name ? name : "(null)";
}

EXPORT void massline_api_snapshot(const char *label)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_RELEASE);
    if (!self)
        return;
    label = name_or_warning(label);
    file_create_now();
    if (owner_count(REC_LABELS) < REC_MAX_LABELS) {
        timeline_read_gauges(true);
        timeline_snapshot(frames_note(label));
    }
    hook_leave(self);
}

/* No stack is walked from these hooks, so any frame will do. */
NOT_INLINED static void enter_region_slowly(const char *name)
{
    if (regions_enter_quickly(name, true))
        return;
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_RELEASE);
    if (!self)
        return;
    regions_enter(self, name_or_warning(name));
    hook_leave(self);
}

EXPORT void massline_api_enter_region(const char *name)
{
    if (unlikely(!regions_enter_quickly(name, false)))
        enter_region_slowly(name);
}

NOT_INLINED static void leave_region_slowly(void)
{
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_RELEASE);
    if (!self)
        return;
    if (!regions_leave(self))
        owner_count(REC_UNBALANCED_LEAVES);
    hook_leave(self);
}

EXPORT void massline_api_leave_region(void)
{
    if (unlikely(!regions_leave_quickly()))
        leave_region_slowly();
}

/* The caller's header may be older than the library, and its struct shorter. */
EXPORT void massline_api_read_visit(struct massline_visit *visit, size_t size)
{
    struct massline_visit figures = {0};
    struct thread_state *self = hook_enter(HOOK_FRAME, TO_RELEASE);
    if (self) {
        figures = regions_read_visit(self);
        hook_leave(self);
    }
    memcpy(visit, &figures, size < sizeof figures ? size : sizeof figures);
}

static size_t read_live_bytes(int64_t (*read)(void), hook_frame frame)
{
    struct thread_state *self = hook_enter(frame, TO_RELEASE);
    if (!self)
        return 0;
    if (owner_header()->inherited_bytes >= 0)
        file_create_now(); /* Which is when a child learns what it inherited. */
    int64_t bytes = read();
    hook_leave(self);
    return bytes > 0 ? (size_t)bytes : 0;
}

EXPORT size_t massline_api_current_bytes(void)
{
    return read_live_bytes(thread_states_live_bytes, HOOK_FRAME);
}

EXPORT size_t massline_api_peak_bytes(void)
{
    return read_live_bytes(thread_states_peak_bytes, HOOK_FRAME);
}

EXPORT void massline_api_pool_alloc(const void *pool, const void *block, size_t size)
{
    piece_allocated(pool, block, size, HOOK_FRAME);
}

EXPORT void massline_api_pool_free(const void *pool, const void *block)
{
    piece_freed(pool, block, HOOK_FRAME);
}

EXPORT void massline_api_pool_clear(const void *pool)
{
    pieces_cleared(pool, HOOK_FRAME);
}
