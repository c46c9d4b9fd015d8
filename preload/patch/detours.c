#include "preload/patch/detours.h"

#include <string.h>
#include <unwind.h>

#include "preload/calls/general.h"
#include "preload/calls/native.h"
#include "preload/calls/operators.h"
#include "preload/calls/pipeline.h"
#include "preload/patch/patches.h"
#include "preload/process/feature.h"
#include "preload/process/guard.h"

/* As detour_entry has pushed them. */
struct saved_registers {
    uintptr_t arguments[6], scratch[2], result;
};

void detour_taken(const struct detour *detour, struct saved_registers *saved, hook_frame frame);
_Unwind_Reason_Code detour_unwound(int version, _Unwind_Action actions);

/* A function that only frees may be known to leave the register of results alone. */
void detour_taken(const struct detour *detour, struct saved_registers *saved, hook_frame frame)
{
    const char *shape = detour->patch->shape;
    uintptr_t result = 0;
    bool is_taken = false;
    FOR_EACH_FEATURE (each, takes_own_operator)
        is_taken = is_taken || (detour->patch->name[1] == 'Z' &&
                                (*each)->takes_own_operator(detour->original, shape[0] == 'b',
                                                            saved->arguments, frame, &result));
    if (!is_taken)
        result = native_call_recorded(detour->original, shape, saved->arguments, frame);
    if (shape[0] != 'b' || shape[1] || detour->patch->is_main)
        saved->result = result;
}

/* The personality of detour_entry: a program's own operator new may throw from inside the hook. */
_Unwind_Reason_Code detour_unwound(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE && thread_state_hook_under_way())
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
