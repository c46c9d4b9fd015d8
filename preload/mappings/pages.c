#include "preload/mappings/pages.h"

#include <fcntl.h>

#include "preload/count/ledger.h"
#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/loader/modules.h"
#include "preload/mappings/table.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/process/guard.h"
#include "preload/process/ignore_fn.h"
#include "preload/process/timeline.h"
#include "preload/store/plan.h"
#include "preload/unwind/frames.h"

/* The layout of glibc's blocks: two words before each, with flags in the size. */
enum { CHUNK_IS_MAPPED = 2, CHUNK_IN_THREAD_ARENA = 4, CHUNK_FLAGS = 7 };

/* The mapped bytes whose cause is not known. Under the lock. */
static struct {
    int64_t other_bytes;
    uint32_t other_row, other_lineage;
} pages;

static _Atomic uintptr_t known_break;
static _Atomic bool is_unsettled;

static int64_t range_size(struct address_range range)
{
    return (int64_t)(range.end - range.start);
}

/* Returns -1 if the kernel cannot be asked. */
static int64_t kernel_total(void)
{
    char text[24] = "";
    long file = system_call(SYS_openat, AT_FDCWD, OWN_PROC "/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    system_call(SYS_read, file, text, sizeof text - 1);
    system_call(SYS_close, file);
    uint64_t count = 0;
    for (const char *digit = text; *digit >= '0' && *digit <= '9'; digit++)
        count = count * 10 + (uint64_t)(*digit - '0');
    return (int64_t)(count * page_size - owner_header()->own_address_space);
}

/* `coming` bytes are mapped already, and about to be booked. */
static void settle_other(struct thread_state *self, int64_t coming)
{
    if (pages.other_lineage != owner_lineage()) {
        /* A child has its own row for the remainder, which is measured, not inherited. */
        uint32_t note = frames_note(REC_NOTE_OTHER_PAGES);
        pages.other_row =
            rows_for_node(self, tree_descend(&self->unwinder.pen, 0, &note, note != 0));
        pages.other_bytes = 0;
        pages.other_lineage = owner_lineage();
    }
    int64_t total = kernel_total();
    if (total < 0)
        return;
    /* glibc unmaps an empty arena without a trace, but for the fall in the total. */
    bool lost_arena =
        total - mappings_bytes() - coming < pages.other_bytes - (int64_t)arena_size() / 2;
    for (struct address_range range = {UINTPTR_MAX, 0};
         lost_arena && range.start && (range = mappings_up_to(range.start - 1).range).end;) {
        unsigned char resident;
        if (system_call(SYS_mincore, range.start, 1, &resident) == -ENOMEM)
            mappings_remove(self, range, mappings_ticket());
    }
    int64_t other = total - mappings_bytes() - coming;
    other = other > 0 ? other : 0;
    if (other != pages.other_bytes)
        mappings_book(self, pages.other_row, other - pages.other_bytes, 0);
    pages.other_bytes = other;
}

static void begin(struct thread_state *self)
{
    lock_take();
    timeline_before(self);
}

static void end(struct thread_state *self)
{
    timeline_after(self);
    lock_release();
}

void pages_mapped(struct thread_state *self, struct address_range range, hook_frame frame)
{
    bool is_known = !owner_is_paused();
    uint32_t node = is_known ? unwind(&self->unwinder, frame) : 0;
    uint32_t row = is_known && !ignore_fn_covers(node) ? rows_for_node(self, node) : 0;
    begin(self);
    mappings_remove(self, range, mappings_ticket());
    settle_other(self, is_known ? range_size(range) : 0);
    if (is_known)
        mappings_add(self, (struct mapping){range, .row = row});
    end(self);
}

void pages_unmapped(struct thread_state *self, struct address_range range, uint64_t ticket)
{
    begin(self);
    mappings_remove(self, range, ticket);
    is_unsettled = true;
    lock_release();
}

void pages_settle(struct thread_state *self)
{
    begin(self);
    is_unsettled = false;
    settle_other(self, 0);
    end(self);
}

void pages_catch_up(hook_frame frame)
{
    struct thread_state *self = plan->options.pages_as_heap ? hook_enter(frame, TO_RELEASE) : NULL;
    if (self) {
        pages_settle(self);
        hook_leave(self);
    }
}

static size_t chunk_flags(const void *block)
{
    return block && allocator_is_glibc() ? ((const size_t *)block)[-1] & CHUNK_FLAGS : 0;
}

static uintptr_t chunk_end(const void *block)
{
    const size_t *chunk = (const size_t *)block - 2;
    return (uintptr_t)chunk + (chunk[1] & ~(size_t)CHUNK_FLAGS);
}

/* From glibc 2.43 on, the first word has flags too, and the size stops short of the last page's
 * end. */
static struct address_range chunk_mapping(const void *block)
{
    const size_t *chunk = (const size_t *)block - 2;
    return (struct address_range){(uintptr_t)chunk - (chunk[0] & ~(size_t)CHUNK_FLAGS),
                                  round_up(chunk_end(block), page_size)};
}

void pages_before_release(struct thread_state *self, void *block)
{
    if (!(chunk_flags(block) & CHUNK_IS_MAPPED))
        return;
    lock_take();
    settle_other(self, 0);
    pages_unmapped(self, chunk_mapping(block), mappings_ticket());
    lock_release();
}

/* The part of a rise in the break that this block caused. The program may have moved it unseen. */
static struct address_range growth_for(const void *block, struct address_range rise)
{
    enum { SMALLEST_CHUNK = 32 }; /* glibc keeps this much at the top of its heap. */
    if (!allocator_is_glibc())
        return rise;
    uintptr_t first_page = (uintptr_t)block & -page_size;
    if (!block || chunk_flags(block) & (CHUNK_IS_MAPPED | CHUNK_IN_THREAD_ARENA) ||
        chunk_end(block) + SMALLEST_CHUNK <= rise.start)
        rise.start = rise.end;
    else if (first_page > rise.start)
        rise.start = first_page;
    return rise;
}

/* `is_direct` if the call moved the break itself, and has no block. */
static void follow_break(struct thread_state *self, const void *new_block, bool is_direct,
                         hook_frame frame)
{
    uintptr_t now = round_up(allocator_break(), page_size);
    if (now == known_break)
        return;
    uintptr_t before = atomic_exchange(&known_break, now);
    if (!before)
        before = round_up(allocator_first_break(), page_size);
    if (now > before) {
        struct address_range rise = {before, now};
        struct address_range growth = is_direct ? rise : growth_for(new_block, rise);
        if (range_size(growth) > 0)
            pages_mapped(self, growth, frame);
        else
            is_unsettled = true;
    } else {
        pages_unmapped(self, (struct address_range){now, before}, mappings_ticket());
    }
}

void pages_break_moved(hook_frame frame)
{
    bool is_nested = thread_state_hook_under_way();
    struct thread_state *self = is_nested ? thread_state_current() : hook_enter(frame, TO_RELEASE);
    if (self && owner_state() == OWNER_RECORDING && !lock_is_held()) {
        follow_break(self, NULL, true, frame);
        if (is_unsettled)
            pages_settle(self);
    }
    if (self && !is_nested)
        hook_leave(self);
}

static void follow_arena(struct thread_state *self, uintptr_t arena, hook_frame frame)
{
    if (arena == self->checked_arena)
        return;
    self->checked_arena = arena;
    lock_take();
    if (!range_holds(mappings_up_to(arena).range, arena))
        pages_mapped(self, (struct address_range){arena, arena + arena_size()}, frame);
    lock_release();
}

void pages_after_allocator(struct thread_state *self, void *new_block, hook_frame frame)
{
    if (chunk_flags(new_block) & CHUNK_IS_MAPPED)
        pages_mapped(self, chunk_mapping(new_block), frame);
    else if (chunk_flags(new_block) & CHUNK_IN_THREAD_ARENA)
        follow_arena(self, (uintptr_t)new_block & -arena_size(), frame);
    follow_break(self, new_block, false, frame);
    /* The loader allocates before and after it maps a library. */
    if (is_unsettled || range_holds(loader_code, frame[1]))
        pages_settle(self);
}
