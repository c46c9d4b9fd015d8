#include "preload/count/rows.h"

#include "preload/count/blocks.h"
#include "preload/os/lock.h"
#include "preload/store/plan.h"

static const struct item_kind row_kind = {REC_CHUNK_ROWS, sizeof(struct rec_row), REC_ROW_GROUP};

struct directory row_directory;

static struct stream shared_rows; /* Under the lock. */
static struct id_table shared_index;

static bool (*is_ignored)(uint32_t node);

void rows_start(bool (*ignores)(uint32_t node))
{
    static const struct rec_row nobodys;
    row_directory.near[0] = (uintptr_t)&nobodys;
    is_ignored = ignores;
}

static uint32_t new_row(struct stream *stream, uint32_t node, uint64_t stamp)
{
    if (!stream_has_room(stream, row_kind.size) &&
        !directory_extend(&row_directory, stream, row_kind, 1))
        return 0;
    struct rec_row *row = stream_end(stream);
    uint32_t id = stream_next_id(stream, row_kind.size);
    row->node = node;
    atomic_init(&row->stamp, stamp);
    atomic_init(&row->is_held, node >= REC_ROW_IS_SHARED);
    stream_commit(stream, row_kind.size);
    return id;
}

static uint32_t hash_of_own(uint32_t id)
{
    return id_hash(0, row_at(id)->node);
}

HOT bool serves(const struct thread_state *self, uint32_t id, uint32_t node)
{
    const struct rec_row *row = row_at(id);
    return row_is_own(self, row) && row->node == node && row->allocations < WORN_COUNT;
}

/* The thread that adds a stack is most often its only user, so the tree keeps that thread's row as
 * a hint. After a fork, a parent's thread may yet leave a hint that means nothing in the child. */
HOT bool is_known_row(uint32_t id)
{
    return id && id / REC_ROW_GROUP <= __atomic_load_n(&row_directory.last_group, __ATOMIC_RELAXED);
}

uint32_t rows_for_node(struct thread_state *self, uint32_t node)
{
    uint32_t id = tree_hint(node % MAX_ITEM_ID);
    if (is_known_row(id) && serves(self, id, node))
        return id;
    struct tree_pen *pen = &self->unwinder.pen;
    struct id_search search = id_search(&self->row_index, id_hash(0, node));
    while ((id = id_search_next(&search)))
        if (serves(self, id, node))
            return id;
    /* A stack that has a row counts, so only one that has none need be judged. */
    if (is_ignored && is_ignored(node % MAX_ITEM_ID))
        return 0;
    /* No row may be newer than its thread state's totals. */
    id = new_row(&self->rows, node, (self->totals->stamp & ~REC_THREAD_MASK) | self->thread_stamp);
    if (id && !tree_set_hint(pen, node % MAX_ITEM_ID, id))
        id_table_add(&self->row_index, id, hash_of_own);
    return id;
}

uint32_t rows_for_unremembered_stack(struct thread_state *self, hook_frame frame,
                                     enum callee callee)
{
    struct unwinder *unwinder = &self->unwinder;
    uint32_t id = rows_for_node(self, unwind_call(unwinder, frame, callee));
    struct rec_row *row = row_at(id);
    if (id && row->allocations >= unwinder->memo.threshold)
        memo_remember(&unwinder->memo, frame, callee, unwinder_checks(unwinder),
                      id < SLOT_ROWS ? row : row_at(0), id < SLOT_ROWS ? slot_for(id, 0) : id);
    return id;
}

uint32_t rows_for_stack(struct thread_state *self, hook_frame frame, enum callee callee)
{
    const struct memo_answer *answer = memo_recall(&self->unwinder.memo, frame, callee);
    if (!answer)
        return rows_for_unremembered_stack(self, frame, callee);
    if (unlikely(plan->options.unwinder == UNWINDER_CHECK)) {
        self->unwinder.callee = unwind_recorded_callee(callee);
        unwind_compare(&self->unwinder, frame, row_at(row_in_answer(answer))->node);
        self->unwinder.callee = NO_CALLEE;
    }
    return row_in_answer(answer);
}

void rows_retire_worn(struct thread_state *self)
{
    int64_t allocations = self->totals->now[REC_ALLOCATIONS];
    if (allocations - self->rows_checked_at >= WORN_COUNT / 2) {
        self->rows_checked_at = allocations;
        memo_clear(&self->unwinder.memo);
    }
}

static uint32_t hash_of_shared(uint32_t id)
{
    const struct rec_row *row = row_at(id);
    return id_hash(rec_stamp_thread(row_stamp(row)), row->node);
}

static bool try_to_hold(struct rec_row *row)
{
    return !atomic_load_explicit(&row->is_held, memory_order_relaxed) &&
           !atomic_exchange_explicit(&row->is_held, true, memory_order_acquire);
}

uint32_t rows_hold_shared(uint32_t node, uint32_t thread, uint32_t hint)
{
    if (hint && try_to_hold(row_at(hint)))
        return hint;
    node |= REC_ROW_IS_SHARED;
    struct id_search search = id_search(&shared_index, id_hash(thread, node));
    uint32_t id;
    while ((id = id_search_next(&search))) {
        struct rec_row *row = row_at(id);
        if (row->node == node && rec_stamp_thread(row_stamp(row)) == thread && try_to_hold(row))
            return id;
    }
    lock_take();
    id = new_row(&shared_rows, node, (uint64_t)thread << REC_THREAD_SHIFT);
    if (id)
        id_table_add(&shared_index, id, hash_of_shared);
    lock_release();
    return id;
}

void rows_let_go(struct rec_row *row)
{
    if (row->frees < WORN_COUNT)
        atomic_store_explicit(&row->is_held, false, memory_order_release);
}

void rows_after_fork(void)
{
    shared_rows = (struct stream){0};
    shared_index.array = NULL;
}
