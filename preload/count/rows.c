#include "preload/count/rows.h"

#include "preload/count/blocks.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/store/plan.h"

static const struct item_kind row_kind = {REC_CHUNK_ROWS, sizeof(struct rec_row), REC_ROW_GROUP};

struct row_directory row_directory;

static struct stream shared_rows; /* Under the lock. */

/* The first shared row for a row's releases is found by that row's id, in an array for its group.
 * Any others are in the index. */
static _Atomic(_Atomic uint32_t *) *_Atomic first_shared;
static struct id_table shared_index;

static bool (*is_ignored)(uint32_t node);

void rows_start(bool (*ignores)(uint32_t node))
{
    static const struct rec_row nobodys;
    row_directory.bases.near[0] = (uintptr_t)&nobodys;
    is_ignored = ignores;
}

static uint32_t new_row(struct stream *stream, uint32_t node, uint64_t stamp)
{
    if (!stream_has_room(stream, row_kind.size) &&
        !directory_extend(&row_directory.bases, stream, row_kind, 1))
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
    return id &&
           id / REC_ROW_GROUP <= __atomic_load_n(&row_directory.bases.last_group, __ATOMIC_RELAXED);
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
    if (id && id < SLOT_ROWS && !row_was_made_by(self, id))
        row_directory.makers[id / REC_ROW_GROUP] = self;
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
    return !atomic_exchange_explicit(&row->is_held, true, memory_order_acquire);
}

uint32_t rows_hold_shared(uint32_t node, uint32_t thread)
{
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

/* NULL for a row that is too far, or when memory has run out. */
static _Atomic uint32_t *first_shared_place(uint32_t origin)
{
    uint32_t group = origin / REC_ROW_GROUP;
    if (group >= NEAR_GROUPS)
        return NULL;
    if (unlikely(!first_shared || !first_shared[group])) {
        lock_take();
        if (!first_shared)
            first_shared = memory_map_sparse(NEAR_GROUPS * sizeof *first_shared, page_size);
        if (first_shared && !first_shared[group])
            first_shared[group] = memory_take(REC_ROW_GROUP * sizeof(uint32_t));
        lock_release();
        if (!first_shared || !first_shared[group])
            return NULL;
    }
    return &first_shared[group][origin % REC_ROW_GROUP];
}

static uint32_t find_for_releases(uint32_t origin)
{
    const struct rec_row *row = row_at(origin);
    _Atomic uint32_t *first = first_shared_place(origin);
    uint32_t id = first ? *first : 0;
    if (likely(id && try_to_hold(row_at(id))))
        return id;
    uint32_t thread = rec_stamp_thread(row_stamp(row));
    if (thread_states_is_ancestor(thread))
        thread = REC_THREAD_INHERITED;
    if (id || !first)
        return rows_hold_shared(row->node, thread);
    lock_take();
    *first = id =
        new_row(&shared_rows, row->node | REC_ROW_IS_SHARED, (uint64_t)thread << REC_THREAD_SHIFT);
    lock_release();
    return id;
}

/* A thread keeps to the row that it last had, so threads that have collided stay apart. */
uint32_t rows_hold_for_releases(struct thread_state *self, uint32_t origin)
{
    __typeof__(*self->recent_shared) *recent = &self->recent_shared[origin % RECENT_SHARED_ROWS];
    if (recent->origin == origin && try_to_hold(row_at(recent->shared)))
        return recent->shared;
    uint32_t id = find_for_releases(origin);
    recent->origin = 0;
    keep_order(); /* A handler may jump out at any instant. */
    recent->shared = id;
    keep_order();
    recent->origin = id ? origin : 0;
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
    first_shared = NULL;
    shared_index.array = NULL;
}
