#include "preload/python/stack.h"

enum { LONGEST_RUN = 1 << 24 };

/* The thread that finalizes the interpreter frees the other threads' states, though not their
 * frames, while those may be running. So what was read counts only if that had not begun. */
struct python_top python_top_of_caller(void)
{
    const struct python_layout *layout = &python.layout;
    const struct python_top none = {0};
    if (python_is_allocating)
        return python_top_of_running();
    uintptr_t thread = python.own_thread();
    if (!thread || (python.is_finalizing() && thread != python.running_thread()) ||
        !is_readable(thread))
        return none;
    uintptr_t call = layout->newest_call ? python_word(thread, layout->newest_call) : 0;
    if (layout->call_has_frame && !python_can_read_frame(call))
        return none;
    uintptr_t frame = python_word(layout->call_has_frame ? call : thread, layout->at.newest_frame);
    atomic_thread_fence(memory_order_acquire);
    if (python.is_finalizing() && thread != python.running_thread())
        return none;
    return (struct python_top){frame, call};
}

static bool is_code(uintptr_t code)
{
    return python_can_read_frame(code) && is_readable(code + python.layout.at.instructions - 1) &&
           python_word(code, PYTHON_TYPE) == python.code_type;
}

/* False for a frame that is still making its cells or its generator, or that is only a shim. */
static bool read_frame(uintptr_t frame, struct python_frame *out)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t code = python_word(frame, layout->at.code) & ~(uintptr_t)PYTHON_REFERENCE_TAGS;
    if (!is_code(code))
        return false;
    intptr_t offset;
    if (layout->runs == RUN_IS_ONE_FRAME) {
        offset = (intptr_t)python_int(frame, layout->at.place) * 2;
    } else {
        offset = (intptr_t)(python_word(frame, layout->at.place) - code - layout->at.instructions);
        if (python_byte(frame, layout->at.owner) != PYTHON_OWNED_BY_GENERATOR &&
            offset < (intptr_t)python_int(code, layout->first_traceable) * 2)
            return false;
    }
    *out = (struct python_frame){code, offset < 0 ? 0 : (uint32_t)offset, 0};
    return true;
}

struct python_list python_list_frames(struct python_top top, struct python_frame *frames,
                                      unsigned most)
{
    const struct python_layout *layout = &python.layout;
    struct python_list list = {0};
    uint32_t anchored = 0;
    uintptr_t frame = top.frame, call = top.call;
    /* Past the last frame that is wanted, it goes on only to find the anchor of that one's run. */
    for (unsigned seen = 0; frame && seen < LONGEST_RUN && python_can_read_frame(frame); seen++) {
        list.is_cut = seen >= most;
        if (list.is_cut && anchored == list.count)
            break;
        bool is_entry = layout->runs == RUN_STARTS_AT_ENTRY_FRAME &&
                        python_byte(frame, layout->at.owner) >= PYTHON_OWNED_BY_ENTRY;
        bool starts_call =
            layout->runs == RUN_IS_ONE_FRAME ||
            (layout->runs == RUN_STARTS_AT_FLAG && python_byte(frame, layout->starts_run));
        if (!is_entry && !list.is_cut)
            list.count += read_frame(frame, &frames[list.count]);
        while ((is_entry || starts_call) && anchored < list.count)
            frames[anchored++].anchor = is_entry ? frame : call;
        if (starts_call && call)
            call = python_can_read_frame(call) ? python_word(call, layout->previous_call) : 0;
        frame = python_word(frame, layout->at.previous);
    }
    list.is_cut |= frame != 0;
    return list;
}
