/* The method of --ignore-fn: the exact one, but for the blocks of ignored stacks. Those count for
 * nothing, and are only marked, so that their release is not taken for that of an unseen block. */
#include "preload/process/ignore_fn.h"

#include "preload/calls/exact.h"
#include "preload/count/rows.h"

/* The size of a block that has no row because it is ignored. */
#define IGNORED UINT64_MAX

static struct radix marks;

static struct radix_shape mark_shape(void)
{
    return (struct radix_shape){slot_shape(1).granule_bits, sizeof(bool), MAX_PLANES};
}

static bool take_mark(void *pointer)
{
    bool *mark = radix_find(&marks, mark_shape(), (uintptr_t)pointer);
    bool was_marked = mark && *mark;
    if (was_marked)
        *mark = false;
    return was_marked;
}

static void put_mark(void *pointer)
{
    bool *mark = radix_make(&marks, mark_shape(), (uintptr_t)pointer, NULL);
    if (mark)
        *mark = true;
}

static bool is_ignored(const struct old_block *old)
{
    return !old->block.row && old->block.size == IGNORED;
}

static struct block take(struct thread_state *self, void *pointer)
{
    struct block block = exact_method.take(self, pointer);
    if (take_mark(pointer) && !block.row)
        block.size = IGNORED;
    return block;
}

static void released(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    if (!is_ignored(old))
        exact_method.released(self, old, frame);
}

static void kept(struct thread_state *self, const struct old_block *old, hook_frame frame)
{
    if (is_ignored(old))
        put_mark(old->pointer);
    else
        exact_method.kept(self, old, frame);
}

static void count(struct thread_state *self, void *pointer, uint64_t size,
                  const struct old_block *old, uint32_t node)
{
    take_mark(pointer);
    exact_book_allocation(self, (uintptr_t)pointer,
                          (struct block){.row = rows_for_node(self, node), .size = size}, old);
}

/* The old block, counted or not, is now at the new address, and nothing else has changed. */
static void leave_out(struct thread_state *self, void *pointer, const struct old_block *old)
{
    uintptr_t address = (uintptr_t)pointer;
    /* With no row, this only clears away what was freed unseen. */
    exact_book_allocation(self, address,
                          (struct block){.size = old->block.row ? old->block.size : 0}, old);
    if (old->block.row)
        blocks_put(address, old->block);
    else
        put_mark(pointer);
    self->newest_block = address;
}

/* As in Massif, an ignored block stays so whoever resizes it, and what an ignored function adds to
 * a counted block is ignored. What it gives back is gone, though. */
static void allocated(struct thread_state *self, void *pointer, uint64_t size,
                      const struct old_block *old, hook_frame frame)
{
    uint32_t node = is_ignored(old) ? 0 : unwind(&self->unwinder, frame);
    if (!is_ignored(old) && !ignore_fn_covers(node))
        count(self, pointer, size, old, node);
    else if (old->block.row && size < old->block.size)
        count(self, pointer, size, old, row_at(old->block.row)->node);
    else
        leave_out(self, pointer, old);
}

struct method ignoring_method(void)
{
    return radix_start(&marks, mark_shape()) ? (struct method){take, released, kept, allocated}
                                             : exact_method;
}
