#include "preload/regions/regions.h"

#include <link.h>
#include <stdlib.h>

#include "preload/calls/pipeline.h"
#include "preload/loader/allocator.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/ignore_fn.h"
#include "preload/regions/counting.h"
#include "preload/store/plan.h"
#include "preload/unwind/frames.h"

_Thread_local uint32_t regions_loose_depth;

static uint32_t hash_of_region(uint32_t id)
{
    return id_hash(((const struct rec_visits *)store_record(id))->node, 0);
}

static uint32_t hash_of_calls(uint32_t id)
{
    const struct rec_calls *calls = store_record(id);
    return id_hash(calls->node, calls->kind);
}

static void *add_record(struct id_table *table, uint32_t (*hash_of)(uint32_t id), const void *fixed,
                        size_t size)
{
    uint32_t id = store_add_record(fixed, size, NULL);
    if (id >= MAX_ITEM_ID)
        owner_stop(REC_NO_SPACE);
    else if (id)
        id_table_add(table, id, hash_of);
    return id ? store_record(id) : NULL;
}

static const char *name_of_region(uint32_t node)
{
    return ((const struct rec_text *)store_record(tree_read(tree_word(node))))->text;
}

static bool is_forbidden(uint32_t node)
{
    const struct option_list *names = &plan->options.abort_in;
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name_of_region(node)) == 0)
            return true;
    return false;
}

/* These two return NULL when room has run out. */

static struct rec_visits *find_region(struct visitor *visitor, uint32_t node)
{
    struct id_search search = id_search(&visitor->records_of_regions, id_hash(node, 0));
    for (uint32_t id; (id = id_search_next(&search));) {
        struct rec_visits *record = store_record(id);
        if (record->node == node)
            return record;
    }
    if (!node)
        return NULL;
    struct rec_visits fresh = {
        .record.kind = REC_VISITS, .node = node, .is_forbidden = is_forbidden(node)};
    return add_record(&visitor->records_of_regions, hash_of_region, &fresh, sizeof fresh);
}

static struct rec_calls *find_calls(struct visitor *visitor, uint32_t node, enum rec_call_kind kind)
{
    struct id_search search = id_search(&visitor->records_of_calls, id_hash(node, kind));
    for (uint32_t id; (id = id_search_next(&search));) {
        struct rec_calls *record = store_record(id);
        if (record->node == node && record->kind == kind)
            return record;
    }
    struct rec_calls fresh = {.record.kind = REC_CALLS, .node = node, .kind = kind};
    return add_record(&visitor->records_of_calls, hash_of_calls, &fresh, sizeof fresh);
}

/* The quick paths for regions know nothing of Python, of ignored functions, or of aborting. Without
 * them, a thread in a region fails the guard and takes the general path. The quick free of --sample
 * has no guard, though, so then only the filter can divert it. */
static void see_every_call(void)
{
    static bool is_done;
    const struct run_options *options = &plan->options;
    bool is_plain = !options->python && !options->ignore_fns.count && !options->abort_in.count;
    lock_take();
    if (!is_done && is_plain)
        regions_divert_calls();
    else if (!is_done && selection == SELECT_A_SAMPLE)
        blocks_flag_all();
    is_done = true;
    lock_release();
}

/* The visits of a thread that has forked begin anew in the child. */
static struct visitor *visitor_of(struct thread_state *self)
{
    if (likely(self->visitor))
        return self->visitor;
    struct visitor *visitor = memory_take(sizeof *visitor);
    if (!visitor) {
        owner_stop(REC_NO_MEMORY);
        return NULL;
    }
    for (size_t i = 0; i < sizeof visitor->recent / sizeof *visitor->recent; i++)
        visitor->recent[i].generation = UINT64_MAX;
    const struct regions *regions = &self->unwinder.regions;
    for (uint32_t i = 0; i < regions_shown(regions); i++)
        visitor->visits[i].record = find_region(visitor, regions->nodes[i + 1]);
    see_every_call();
    return self->visitor = visitor;
}

/* True for a text in a read-only segment of the executable, which is never unloaded. */
static bool is_constant(const char *text)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)text, &object) != 0 || object.dlfo_link_map->l_name[0] ||
        memcmp(object.dlfo_map_start, ELFMAG, SELFMAG) != 0)
        return false;
    const Elf64_Ehdr *header = object.dlfo_map_start;
    if (header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > page_size)
        return false;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
    uintptr_t address = (uintptr_t)text - object.dlfo_link_map->l_addr;
    for (const Elf64_Phdr *at = segments; at < segments + header->e_phnum; at++)
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            return !(at->p_flags & PF_W);
    return false;
}

void regions_enter(struct thread_state *self, const char *name)
{
    struct regions *regions = &self->unwinder.regions;
    struct visitor *visitor = visitor_of(self);
    if (!visitor || regions->depth >= MAX_REGION_DEPTH) {
        if (visitor)
            owner_count(REC_DEEP_REGIONS);
        regions->depth += visitor != NULL;
        return;
    }
    uint64_t generation = owner_generation();
    uint32_t frame = frames_region(name), parent = regions->nodes[regions->depth];
    uint32_t node = tree_descend(&self->unwinder.pen, parent, &frame, frame != 0);
    struct rec_visits *record = node != parent ? find_region(visitor, node) : NULL;
    if (record && !owner_is_paused()) {
        record->visits++;
        *recent_region(visitor, name, parent) = (struct recent_region){
            generation, is_constant(name) ? name : name_of_region(node), record, parent, node};
    }
    begin_visit(self, node, record);
}

/* Ends the visit at this depth. Those inside it go on, and from now on their stacks lack it. */
static void end_visit(struct thread_state *self, uint32_t depth)
{
    struct regions *regions = &self->unwinder.regions;
    struct visitor *visitor = visitor_of(self);
    uint32_t shown = regions_shown(regions);
    uint32_t old_parent = depth <= shown ? regions->nodes[depth] : 0;
    for (; visitor && depth <= shown; depth++) {
        uint32_t old = depth < shown ? regions->nodes[depth + 1] : old_parent;
        uint32_t frame = old != old_parent ? tree_read(tree_word(old)) : 0;
        regions->nodes[depth] =
            tree_descend(&self->unwinder.pen, regions->nodes[depth - 1], &frame, frame != 0);
        visitor->visits[depth - 1] = depth < shown ? visitor->visits[depth] : (struct visit){0};
        old_parent = old;
    }
    regions->depth--;
}

void regions_enter_loose(struct thread_state *self, const char *name)
{
    uint32_t depth = self->unwinder.regions.depth;
    if (regions_loose_depth)
        return;
    regions_enter(self, name);
    regions_loose_depth = self->unwinder.regions.depth > depth ? depth + 1 : 0;
}

void regions_leave_loose(struct thread_state *self)
{
    if (regions_loose_depth && regions_loose_depth <= self->unwinder.regions.depth)
        end_visit(self, regions_loose_depth);
    regions_loose_depth = 0;
}

/* The depth of the innermost region that is not the loose one, or 0. */
static uint32_t nested_depth(const struct thread_state *self)
{
    uint32_t depth = self->unwinder.regions.depth;
    return depth - (depth > 0 && depth == regions_loose_depth);
}

bool regions_leave(struct thread_state *self)
{
    uint32_t depth = nested_depth(self);
    if (depth == 0)
        return false;
    end_visit(self, depth);
    regions_loose_depth -= depth < regions_loose_depth;
    return true;
}

struct massline_visit regions_read_visit(struct thread_state *self)
{
    uint32_t depth = nested_depth(self);
    if (depth == 0 || depth > MAX_REGION_DEPTH || owner_is_paused() || !visitor_of(self))
        return (struct massline_visit){.depth = depth};
    const struct visit *visit = &self->visitor->visits[depth - 1];
    return (struct massline_visit){
        .is_recorded = true,
        .is_exact = visit->added_low == visit->added_high,
        .allocations = visit->calls[REC_CALL_ALLOCATES],
        .frees = visit->calls[REC_CALL_FREES],
        .mappings = visit->calls[REC_CALL_MAPS],
        .added_bytes = visit->added_high,
        .peak_bytes = (size_t)visit->peak_high,
        .depth = depth,
    };
}

static struct step step_of_free(const struct old_block *old)
{
    if (selection == SELECT_EVERY_BLOCK || (selection == SELECT_A_SAMPLE && old->block.row))
        return exact_step(-(int64_t)old->block.size);
    return step_of_unsampled_free((int64_t)old->usable_size, allocator_is_glibc());
}

HOT bool wants_stack(const struct thread_state *self, enum rec_call_kind kind)
{
    if (selection == SELECT_EVERY_BLOCK)
        return kind != REC_CALL_ALLOCATES; /* The rows have those. */
    const struct rec_visits *innermost = innermost_visit(self)->record;
    return innermost && innermost->calls[kind] <= STACKS_WHEN_SAMPLING;
}

/* Frees are many, so the memo keeps their records too, as calls of a function that has no number.
 */
static struct rec_calls *find_calls_here(struct thread_state *self, enum rec_call_kind kind,
                                         hook_frame frame)
{
    struct unwinder *unwinder = &self->unwinder;
    const struct memo_answer *answer =
        kind == REC_CALL_FREES ? memo_recall(&unwinder->memo, frame, CALLEE_COUNT) : NULL;
    if (answer)
        return answer->pointer;
    struct rec_calls *calls = find_calls(self->visitor, unwind(unwinder, frame), kind);
    if (calls && kind == REC_CALL_FREES && calls->count >= unwinder->memo.threshold)
        memo_remember(&unwinder->memo, frame, CALLEE_COUNT, unwinder_checks(unwinder), calls, 0);
    return calls;
}

/* Returns the record of the stack if the program is now to be aborted, and otherwise NULL. */
HOT struct rec_calls *note_call(struct thread_state *self, enum rec_call_kind kind,
                                struct step step, hook_frame frame)
{
    bool is_refused = count_call(self, kind, step) && kind != REC_CALL_MAPS;
    if (!is_refused && !wants_stack(self, kind))
        return NULL;
    struct rec_calls *calls = find_calls_here(self, kind, frame);
    if (calls)
        calls->count++;
    return is_refused ? calls : NULL;
}

void regions_note_free(struct thread_state *self, uint64_t size, hook_frame frame)
{
    note_call(self, REC_CALL_FREES, exact_step(-(int64_t)size), frame);
}

/* A handler of SIGABRT may use the heap, still inside the region, so this is done only once. */
COLD static void abort_at(struct thread_state *self, struct rec_calls *calls)
{
    static _Thread_local bool has_aborted;
    if (has_aborted)
        return;
    has_aborted = true;
    calls->has_aborted = true;
    file_create_now();
    hook_leave(self);
    abort();
}

static bool is_ignored_allocation(struct thread_state *self, const struct old_block *old,
                                  hook_frame frame)
{
    return plan->options.ignore_fns.count > 0 &&
           ((old->block.has_ignored_bytes && !old->block.row) ||
            ignore_fn_covers(unwind(&self->unwinder, frame)));
}

static void heap_call(struct thread_state *self, const struct old_block *old, const void *block,
                      uint64_t size, hook_frame frame)
{
    if (unlikely(owner_is_paused() || (!self->visitor && !visitor_of(self))) ||
        (block && is_ignored_allocation(self, old, frame)))
        return;
    struct rec_calls *refused = NULL;
    if (old->pointer && (old->block.row || !old->block.has_ignored_bytes))
        refused = note_call(self, REC_CALL_FREES, step_of_free(old), frame);
    if (block)
        refused = note_call(self, REC_CALL_ALLOCATES, exact_step((int64_t)size), frame);
    if (refused)
        abort_at(self, refused);
}

static void mapping_made(struct thread_state *self, hook_frame frame)
{
    if (self->unwinder.regions.depth > 0 && visitor_of(self))
        note_call(self, REC_CALL_MAPS, (struct step){0}, frame);
}

const struct feature regions_feature = {.call_in_region = heap_call, .mapping_made = mapping_made};
