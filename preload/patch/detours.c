#include "preload/patch/detours.h"

#include <string.h>
#include <unwind.h>

#include "preload/calls/general.h"
#include "preload/calls/method.h"
#include "preload/count/blocks.h"
#include "preload/count/rows.h"
#include "preload/hooks/native.h"
#include "preload/hooks/operators.h"
#include "preload/patch/patches.h"
#include "preload/pools/pieces.h"
#include "preload/pools/pools.h"
#include "preload/process/guard.h"

/* As detour_entry has pushed them. */
struct saved_registers {
    uintptr_t arguments[6], scratch[2], result;
};

void detour_taken(const struct detour *detour, struct saved_registers *saved, hook_frame frame);
_Unwind_Reason_Code detour_unwound(int version, _Unwind_Action actions);

/* A program's own operator new may carve up a block from malloc, and is then a pool. Its first
 * result tells. */
static _Atomic enum { UNDECIDED, CARVES, STANDS_APART } own_operators;

static uintptr_t call_own_operator(const struct detour *detour, const uintptr_t *words,
                                   hook_frame frame)
{
    bool is_delete = detour->patch->shape[0] == 'b';
    struct thread_state *self = hook_enter(frame, is_delete ? TO_RELEASE : TO_ALLOCATE);
    if (self && is_delete)
        pools_free(self, (uintptr_t)&own_operators, words[0]);
    void *block = ((operator_function *)detour->original)(words[0], words[1], words[2]);
    if (self && !is_delete && block && own_operators == UNDECIDED)
        own_operators = blocks_find_around((uintptr_t)block, 0).block.row ? CARVES : STANDS_APART;
    if (self && !is_delete && block && own_operators == CARVES)
        pools_allocate(self, (uintptr_t)&own_operators, (uintptr_t)block, words[0],
                       rows_for_stack(self, frame));
    else if (!is_delete)
        return (uintptr_t)finish_allocation(self, block, words[0], frame);
    if (self)
        hook_leave(self);
    return (uintptr_t)block;
}

/* A function that only frees may be known to leave the register of results alone. */
void detour_taken(const struct detour *detour, struct saved_registers *saved, hook_frame frame)
{
    const char *shape = detour->patch->shape;
    bool may_carve =
        own_operators != STANDS_APART && detour->patch->name[1] == 'Z' && pieces_are_followed();
    uintptr_t result = may_carve
                           ? call_own_operator(detour, saved->arguments, frame)
                           : native_call_recorded(detour->original, shape, saved->arguments, frame);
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
    return patch->is_main ? (void *const *)operator_entry_named(patch->name) : NULL;
}

void detours_route(void)
{
    patches_route(choose_route);
}
