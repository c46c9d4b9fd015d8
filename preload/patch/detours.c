#include "preload/patch/detours.h"

#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "preload/calls/general.h"
#include "preload/calls/heaps.h"
#include "preload/calls/native.h"
#include "preload/calls/operators.h"
#include "preload/calls/pipeline.h"
#include "preload/loader/allocator.h"
#include "preload/os/kernel.h"
#include "preload/os/readable.h"
#include "preload/patch/cpython.h"
#include "preload/patch/patches.h"
#include "preload/process/feature.h"
#include "preload/process/guard.h"

/* As detour_entry has pushed them. */
struct saved_registers {
    uintptr_t arguments[6], scratch[2], result;
};

void detour_taken(const struct detour *detour, struct saved_registers *saved, hook_frame frame);
_Unwind_Reason_Code detour_unwound(int version, _Unwind_Action actions);

/* The loader calls the program's own malloc for what massline has it load. That is served here, so
 * that the program neither counts those blocks nor meets them later. */
static bool serve_for_massline(const char *name, const uintptr_t *words, uintptr_t *result)
{
    void *old = (void *)words[0], *block = NULL;
    if (is_bootstrap_block(old) && strcmp(name, "free") == 0)
        return true;
    if (is_bootstrap_block(old) && strcmp(name, "realloc") == 0) {
        /* The new block must be one that the program's free can take. */
        *result = (uintptr_t)bootstrap_move(old, words[1], malloc);
        return true;
    }
    if (allocator_is_bootstrapping() && strcmp(name, "malloc") == 0)
        block = bootstrap_take(words[0]);
    else if (allocator_is_bootstrapping() && strcmp(name, "calloc") == 0)
        block = bootstrap_take(saturating_product(words[0], words[1]));
    *result = (uintptr_t)block;
    return block != NULL;
}

/* The compiler may have given the function arguments that its name does not promise. */
NOT_INLINED static uintptr_t call_with_stack(struct native_call call, hook_frame frame)
{
    struct stack_arguments more = {0};
    const uintptr_t *first = frame + 2;
    size_t bytes = round_up((uintptr_t)first, page_size) - (uintptr_t)first;
    if (bytes >= sizeof more || is_readable((uintptr_t)first + sizeof more - 1))
        bytes = sizeof more;
    memcpy(&more, first, bytes);
    call.more = &more;
    return native_call_recorded(&call, frame);
}

static uintptr_t call_recorded(const struct detour *detour, const uintptr_t *words,
                               hook_frame frame)
{
    const struct patch *patch = detour->patch;
    uintptr_t result = 0;
    if (unlikely(patch->heap_call_kind)) {
        char *entry = (char *)patch->address;
        return heaps_call(&(struct heap_call){patch->heap_call_kind, detour->original,
                                              entry + patch->to_helper, entry + patch->to_control},
                          words, frame);
    }
    if (unlikely(allocator_is_bootstrapping() || is_bootstrap_block((void *)words[0])) &&
        !patch->is_main && !detour->is_in_library &&
        serve_for_massline(patch->name, words, &result))
        return result;
    if (patch->name[0] == '_' && patch->name[1] == 'P')
        cpython_keep_table_redirected();
    if (patch->name[0] == '_' && patch->name[1] == 'Z') {
        FOR_EACH_FEATURE (each, takes_own_operator)
            if ((*each)->takes_own_operator(detour->original, patch->shape[0] == 'b', words, frame,
                                            detour->callee, &result))
                return result;
    }
    struct native_call call = {
        detour->original,      patch->shape,   words,          NULL,
        detour->is_in_library, patch->is_main, detour->callee, .is_of_libc = false};
    return patch->follows_abi ? native_call_recorded(&call, frame) : call_with_stack(call, frame);
}

/* A function that only frees may be known to leave the register of results alone. */
void detour_taken(const struct detour *detour, struct saved_registers *saved, hook_frame frame)
{
    const char *shape = detour->patch->shape + (detour->patch->shape[0] == '-');
    uintptr_t result = call_recorded(detour, saved->arguments, frame);
    if (shape[0] != 'b' || shape[1] || detour->patch->follows_abi)
        saved->result = result;
}

/* The personality of detour_entry: a program's own operator new may throw from inside the hook. */
_Unwind_Reason_Code detour_unwound(int version, _Unwind_Action actions)
{
    (void)version;
    if (!(actions & _UA_CLEANUP_PHASE))
        return _URC_CONTINUE_UNWIND;
    native_call_unwound();
    if (thread_state_hook_under_way())
        hook_abandon();
    return _URC_CONTINUE_UNWIND;
}

/* The main allocator's commonest calls go just where the exported hooks would. */
static void *const *choose_route(const struct patch *patch)
{
    const struct {
        const char *name;
        const void *route;
    } routes[] = {{"malloc", &entries.malloc},
                  {"calloc", &entries.calloc},
                  {"realloc", &entries.realloc},
                  {"free", &entries.free}};
    for (size_t i = 0; patch->is_main && i < sizeof routes / sizeof *routes; i++)
        if (strcmp(patch->name, routes[i].name) == 0)
            return routes[i].route;
    FOR_EACH_FEATURE (each, route)
        if ((*each)->route(patch->name))
            return (*each)->route(patch->name);
    return patch->is_main ? (void *const *)operator_entry_named(patch->name) : NULL;
}

void detours_route(void)
{
    patches_route(choose_route);
}
