#include "preload/python/mixed_stack.h"

#include <limits.h>

#include "preload/os/kernel.h"
#include "preload/os/memory.h"
#include "preload/python/stack.h"
#include "preload/store/plan.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/walk.h"

enum {
    FEWEST_ENTRIES = 256,
    MOST_ENTRIES = 1 << 18,
    GROWTH = 4,
    KNOWN_CODES = 256,
    NATIVE_COUNTS = 4096,
    COUNT_BITS = 10,
    JUNCTIONS = 1024,
    LONGEST_BRANCH = 64,
};

struct known_code {
    uint64_t key;
    struct rec_source source; /* But for the line. */
    struct python_line_cursor cursor;
};

/* Frames and their nodes, from the outermost. */
struct mixed_path {
    uint32_t root, depth;
    struct {
        uint32_t frame, node;
    } steps[REC_MAX_DEPTH];
};

/* The node of a recent stack, or of a part of one that holds all its Python frames. */
struct junction {
    uint64_t key;
    uint32_t node, depth;
};

struct mixing {
    struct mixed_entry passing; /* For a stack that is not kept in the table. */
    struct junction junctions[JUNCTIONS];
    uint64_t branch_keys[LONGEST_BRANCH];
    uint32_t native_counts[NATIVE_COUNTS]; /* A node's low bits, above how often it was walked. */
    struct positions positions;
    struct python_frame frames[REC_MAX_DEPTH];
    uint32_t ids[REC_MAX_DEPTH]; /* Of the stack that is being made, from the innermost. */
    struct mixed_path last;
    struct known_code codes[KNOWN_CODES];
    char text[PATH_MAX];
};

static bool prepare(struct unwinder *unwinder)
{
    struct mixer *mixer = memory_take(sizeof *mixer);
    if (!mixer || !(mixer->scratch = memory_map_sparse(sizeof *mixer->scratch, 16 * page_size)) ||
        !(mixer->entries = memory_take(FEWEST_ENTRIES * sizeof *mixer->entries)))
        return false;
    memo_clear(&mixer->memo);
    mixer->mask = FEWEST_ENTRIES - 1;
    unwinder->mixer = mixer;
    unwinder->positions = &mixer->scratch->positions;
    return true;
}

/* The table is only a cache, so an entry that is lost in the move is soon added again. */
COLD static void grow(struct mixer *mixer)
{
    size_t count = (size_t)mixer->mask + 1;
    struct mixed_entry *old = mixer->entries;
    struct mixed_entry *entries =
        count < MOST_ENTRIES ? memory_take(count * GROWTH * sizeof *entries) : NULL;
    mixer->misses = 0;
    if (!entries)
        return;
    mixer->entries = entries;
    keep_order();
    mixer->mask = (uint32_t)(count * GROWTH - 1);
    for (size_t i = 0; i < count; i++)
        if (old[i].key)
            entries[old[i].key & mixer->mask] = old[i];
    memory_discard(old, count * sizeof *old);
}

static struct mixed_entry *remember(struct mixer *mixer, uint64_t key, uint32_t id)
{
    if (++mixer->misses > mixer->mask / 2)
        grow(mixer);
    struct mixed_entry *entry = &mixer->entries[key & mixer->mask];
    entry->key = 0;
    keep_order(); /* A handler may jump out at any instant. */
    entry->id = id;
    entry->row = 0;
    keep_order();
    entry->key = key;
    return entry;
}

static uint32_t text_of(struct mixing *scratch, uintptr_t code, size_t field)
{
    python_copy_text(code, field, scratch->text, sizeof scratch->text);
    return frames_note(scratch->text);
}

/* 0 when room has run out. */
static uint32_t frame_of(struct mixer *mixer, struct python_frame frame)
{
    uint64_t code_key = python_mix(frame.code, python_salt(frame.code));
    uint64_t key = python_mix(code_key, frame.offset);
    const struct mixed_entry *entry = &mixer->entries[key & mixer->mask];
    if (likely(entry->key == key))
        return entry->id;

    const struct python_offsets *at = &python.layout.at;
    struct known_code *slot = &mixer->scratch->codes[code_key % KNOWN_CODES], code = *slot;
    if (code.key != code_key) {
        int32_t first_line = python_int(frame.code, at->first_line);
        code = (struct known_code){
            .source = {.function = text_of(mixer->scratch, frame.code, at->name),
                       .file = text_of(mixer->scratch, frame.code, at->file),
                       .first_line = first_line > 0 ? (uint32_t)first_line : 0}};
    }
    code.source.line = python_line_at(frame.code, frame.offset, &code.cursor);
    code.key = 0;
    *slot = code;
    keep_order();
    slot->key = code_key;
    return remember(mixer, key, frames_source(code.source))->id;
}

/* Like tree_descend, but it skips what the stack shares with the one before. */
static uint32_t descend(struct unwinder *unwinder, uint32_t root, uint32_t count)
{
    struct mixing *scratch = unwinder->mixer->scratch;
    struct mixed_path *last = &scratch->last;
    uint32_t depth = 0, shared = last->root == root ? last->depth : 0;
    while (depth < shared && count > 0 && last->steps[depth].frame == scratch->ids[count - 1])
        depth++, count--;
    uint32_t parent = depth ? last->steps[depth - 1].node : root;
    last->depth = 0;
    keep_order();
    for (uint32_t node; count > 0 && (node = tree_find(parent, scratch->ids[count - 1]));) {
        last->steps[depth].frame = scratch->ids[--count];
        last->steps[depth++].node = parent = node;
    }
    for (uint32_t node = count ? tree_add(&unwinder->pen, parent, scratch->ids, count) : 0;
         node && count > 0;) {
        last->steps[depth].frame = scratch->ids[--count];
        last->steps[depth++].node = parent = node++;
    }
    last->root = root;
    keep_order();
    last->depth = depth;
    return parent;
}

/* A run of Python frames stands as callees of the native frame that holds its anchor. Those whose
 * anchor is not found, in a stack that was cut or is a fiber's, stand outside all native frames. */
static uint32_t interleave(struct unwinder *unwinder, uint32_t node, struct python_top top)
{
    struct mixing *scratch = unwinder->mixer->scratch;
    const struct positions *native = &scratch->positions;
    struct python_list list = python_list_frames(top, scratch->frames, REC_MAX_DEPTH);
    uint32_t count = 0, at = 0, next = 0;
    while (count < REC_MAX_DEPTH &&
           (next < list.count || (at < native->count && node && !list.is_cut))) {
        uintptr_t anchor = next < list.count ? scratch->frames[next].anchor : 0;
        bool is_held = anchor && at + 1 < native->count && anchor >= native->items[at].sp &&
                       anchor < native->items[at + 1].sp;
        if (is_held || at == native->count || !node) {
            uint32_t id = frame_of(unwinder->mixer, scratch->frames[next++]);
            scratch->ids[count] = id;
            count += id != 0;
        } else {
            scratch->ids[count++] = tree_read(tree_word(node));
            node = tree_parent(node);
            at++;
        }
    }
    bool is_cut = list.is_cut || next < list.count || at < native->count;
    return descend(unwinder, is_cut ? unwinder_cut_root(unwinder) : node, count);
}

static struct junction *junction_for(struct mixing *scratch, uint64_t key)
{
    return &scratch->junctions[key % JUNCTIONS];
}

static void note_junction(struct mixing *scratch, uint64_t key, uint32_t node, uint32_t depth)
{
    struct junction *junction = junction_for(scratch, key);
    junction->key = 0;
    keep_order();
    junction->node = node;
    junction->depth = depth;
    keep_order();
    junction->key = key;
}

/* Native code that recurses makes many stacks under the same Python frames. Each then only adds a
 * few frames to a recent one. Returns 0 if this one does not. */
static uint32_t branch_off(struct unwinder *unwinder, uint32_t native, uint64_t hash)
{
    struct mixing *scratch = unwinder->mixer->scratch;
    uint32_t count = 0;
    uint64_t key;
    while (key = python_mix(hash, native), junction_for(scratch, key)->key != key) {
        if (count == LONGEST_BRANCH || !native)
            return 0;
        scratch->branch_keys[count] = key;
        scratch->ids[count++] = tree_read(tree_word(native));
        native = tree_parent(native);
    }
    uint32_t node = junction_for(scratch, key)->node, depth = junction_for(scratch, key)->depth;
    if (depth + count > REC_MAX_DEPTH)
        return 0;
    for (uint32_t child; count > 0 && (child = tree_find(node, scratch->ids[count - 1]));)
        note_junction(scratch, scratch->branch_keys[--count], node = child, ++depth);
    uint32_t fresh = count ? tree_add(&unwinder->pen, node, scratch->ids, count) : 0;
    while (fresh && count > 0)
        note_junction(scratch, scratch->branch_keys[--count], node = fresh++, ++depth);
    return node;
}

/* For the native frames inside the newest Python frame, of a stack that has just been made. */
static void note_junctions(struct mixing *scratch, uint32_t native, uint64_t hash)
{
    const struct mixed_path *last = &scratch->last;
    for (uint32_t depth = last->depth;
         depth > 0 && native && last->steps[depth - 1].frame == tree_read(tree_word(native));
         depth--, native = tree_parent(native))
        note_junction(scratch, python_mix(hash, native), last->steps[depth - 1].node, depth);
}

static uint32_t walk_natively(struct unwinder *unwinder, hook_frame frame)
{
    unwinder->positions->count = 0;
    return unwind_natively(unwinder, frame);
}

/* Where the frames of the latest walk_natively lie on the stack. */
static const struct positions *find_positions(struct unwinder *unwinder)
{
    if (unwinder->positions->count == 0)
        last_walk_positions(unwinder->last_walk, unwinder->positions);
    return unwinder->positions;
}

static bool passes_interpreter(struct unwinder *unwinder, hook_frame frame)
{
    if (!python.is_known)
        return false;
    if (python_is_allocating || python_holds(frame[1]))
        return true;
    const struct positions *positions = find_positions(unwinder);
    for (uint32_t i = 0; i < positions->count; i++)
        if (python_holds(positions->items[i].ip))
            return true;
    return false;
}

static struct memo_answer meet_native_stack(struct unwinder *unwinder, hook_frame frame)
{
    struct mixer *mixer = unwinder->mixer;
    uint32_t node = walk_natively(unwinder, frame);
    void *interpreter = passes_interpreter(unwinder, frame) ? &python : NULL;
    uint32_t *count = &mixer->scratch->native_counts[id_hash(0, node) % NATIVE_COUNTS];
    /* Stacks share these counts, so one that is another's is started afresh. */
    *count = *count >> COUNT_BITS == node % (1U << (32 - COUNT_BITS)) ? *count + 1
                                                                      : node << COUNT_BITS | 1;
    uint32_t times = *count % (1 << COUNT_BITS);
    if (plan->options.unwinder == UNWINDER_FAST &&
        (times >= mixer->memo.threshold || times == (1 << COUNT_BITS) - 1)) {
        *count = 0;
        memo_remember(&mixer->memo, frame, unwinder->callee, last_walk_checks(unwinder->last_walk),
                      interpreter, node);
    }
    return (struct memo_answer){.pointer = interpreter, .number = node};
}

static struct mixed_entry *find_entry(struct unwinder *unwinder, hook_frame frame,
                                      struct mixed_look look, uint32_t native,
                                      struct python_top top)
{
    struct mixer *mixer = unwinder->mixer;
    /* A native stack that is rare would only crowd the table. */
    uint32_t node = top.frame && !look.native ? branch_off(unwinder, native, look.hash) : 0;
    if (node) {
        mixer->scratch->passing = (struct mixed_entry){.id = node};
        return &mixer->scratch->passing;
    }
    uint64_t key = python_mix(look.hash, native);
    struct mixed_entry *entry = &mixer->entries[key & mixer->mask];
    if (likely(entry->key == key))
        return entry;
    if (top.frame && look.native && (node = branch_off(unwinder, native, look.hash)))
        return remember(mixer, key, node);

    /* The memo's node may hang under another region. */
    uint32_t walked = look.native ? walk_natively(unwinder, frame) : native;
    if (!top.frame)
        return remember(mixer, key, walked);
    find_positions(unwinder);
    node = interleave(unwinder, walked, top);
    note_junctions(mixer->scratch, walked, look.hash);
    return remember(mixer, key, node);
}

static uint32_t find_node(struct unwinder *unwinder, hook_frame frame)
{
    const struct memo_answer *known = memo_recall(&unwinder->mixer->memo, frame, unwinder->callee);
    struct memo_answer native = known ? *known : meet_native_stack(unwinder, frame);
    struct python_top top = {0};
    if (native.pointer && python.is_known)
        top = python_top_of_caller();
    struct mixed_look look = {mixed_hash(unwinder, top.frame, !python_is_allocating), known};
    return find_entry(unwinder, frame, look, native.number, top)->id;
}

struct mixed_entry *mixed_find_after(struct unwinder *unwinder, hook_frame frame,
                                     struct mixed_look look)
{
    uint32_t native = look.native ? look.native->number : meet_native_stack(unwinder, frame).number;
    return find_entry(unwinder, frame, look, native, python_top_of_running());
}

static void forget(struct unwinder *unwinder)
{
    memo_clear(&unwinder->mixer->memo);
}

const struct interpreter_stacks python_stacks = {prepare, forget, find_node};
