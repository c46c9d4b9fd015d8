#include "preload/unwind/unwind.h"

#include "preload/store/plan.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/libunwind.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/walk.h"

static const struct interpreter_stacks *interpreter;

void unwind_with_interpreter(const struct interpreter_stacks *stacks)
{
    interpreter = stacks;
}

bool unwind_start(bool (*watch)(uintptr_t link_map))
{
    tree_start();
    modules_start(watch);
    return frames_start();
}

bool unwinder_prepare(struct unwinder *unwinder)
{
    memo_clear(&unwinder->memo);
    return (unwinder->last_walk = last_walk_new()) &&
           (!interpreter || interpreter->prepare(unwinder));
}

void unwinder_forget(struct unwinder *unwinder)
{
    memo_clear(&unwinder->memo);
    if (unwinder->mixer)
        interpreter->forget(unwinder);
    last_walk_forget(unwinder->last_walk);
    unwinder->pen.newest_leaf = 0;
    unwinder->callee = NO_CALLEE;
}

inline uint32_t unwind_natively(struct unwinder *unwinder, hook_frame frame)
{
    enum run_unwinder way = plan->options.unwinder;
    if (unlikely(way == UNWINDER_LIBUNWIND)) {
        owner_count(REC_FALLBACK_STACKS);
        return libunwind_walk(unwinder, frame);
    }
    uint32_t node = walk(unwinder, frame);
    if (unlikely(way == UNWINDER_CHECK))
        unwind_compare(unwinder, frame, node);
    return node;
}

uint32_t unwind(struct unwinder *unwinder, hook_frame frame)
{
    return unlikely(unwinder->mixer) ? interpreter->unwind(unwinder, frame)
                                     : unwind_natively(unwinder, frame);
}

enum callee unwind_merged_callee(enum callee of_null)
{
    if (plan->options.leak_check)
        return of_null;
    return of_null == CALLEE_REALLOC_OF_NULL ? CALLEE_realloc : CALLEE_reallocarray;
}

/* No words of the native stack vouch for Python's frames. */
struct checks unwinder_checks(const struct unwinder *unwinder)
{
    return unwinder->mixer ? (struct checks){0} : last_walk_checks(unwinder->last_walk);
}

void unwind_compare(struct unwinder *unwinder, hook_frame frame, uint32_t node)
{
    if (libunwind_is_loaded() && !tree_same_stack(libunwind_walk(unwinder, frame), node))
        owner_count(REC_UNWINDER_MISMATCHES);
}

uint32_t unwinder_cut_root(struct unwinder *unwinder)
{
    uint32_t note = frames_note(REC_NOTE_CUT);
    return tree_descend(&unwinder->pen, unwinder->root_node, &note, note != 0);
}

void unwinder_show_regions(struct unwinder *unwinder)
{
    uint32_t root = unwinder->regions.nodes[regions_shown(&unwinder->regions)];
    if (root == unwinder->root_node)
        return;
    unwinder->root_node = root;
    memo_set_root(&unwinder->memo, unwinder->root_node);
    last_walk_forget(unwinder->last_walk);
}
