/* The operators of the C++ runtimes and of allocators come down to malloc and free, so the hooks
 * call those, with no frame between. The real operator runs only when that fails: it calls the
 * new-handler and throws, so no hook is under way by then.
 *
 * A program may replace some forms, and the runtime's other forms then lead to those. So wherever
 * a form might not end in malloc, it is only passed on, and the malloc hooks see the rest. */
#include "preload/calls/operators.h"

#include <stdlib.h>
#include <string.h>

#include "preload/calls/general.h"
#include "preload/loader/bindings.h"
#include "preload/loader/modules.h"
#include "preload/loader/next.h"
#include "preload/process/start.h"

struct operator_form {
    const char *name;
    enum operator_kind kind;
    enum callee callee;
    operator_function *next; /* NULL if the C++ runtime lacks this form. */
    bool is_direct;
    bool is_allocators; /* `next` does not call malloc. */
};

#define ROW(symbol, form_kind) {.name = #symbol, .kind = (form_kind), .callee = CALLEE_##symbol},
static struct operator_form forms[FORM_COUNT] = {OPERATOR_FORMS(ROW)};

static bool is_runtime(const struct link_map *module)
{
    return strstr(module->l_name, "libstdc++.so") || strstr(module->l_name, "libc++.so") ||
           strstr(module->l_name, "libc++abi.so");
}

/* A C program's plug-ins may bring operators of their own, which ours would displace. */
static void withdraw_operators(void)
{
    const char *names[FORM_COUNT + 1] = {0};
    for (int i = 0; i < FORM_COUNT; i++)
        names[i] = forms[i].name;
    bindings_withdraw(module_of_massline(), names);
}

void operators_resolve(void)
{
    if (!allocator_unpatched("_Znwm") && !next_symbol("_Znwm")) {
        if (!loader_has_attached_us())
            withdraw_operators();
        return;
    }
    bool any_replaced = allocator_is_preempted();
    for (struct operator_form *form = forms; form < forms + FORM_COUNT; form++) {
        void *moved = allocator_unpatched(form->name),
             *next = moved ? moved : next_symbol(form->name);
        const struct link_map *module = next ? module_at(next) : NULL;
        *(void **)&form->next = next;
        form->is_allocators = moved || (module && module == allocator_module());
        any_replaced |= (!moved && module_preempting(form->name)) ||
                        (module && !form->is_allocators && !is_runtime(module));
    }
    for (int i = 0; i < FORM_COUNT; i++) {
        struct operator_form *form = &forms[i];
        form->is_direct = form->is_allocators || !any_replaced || !form->next;
        if (!form->is_direct)
            operator_entries[i] = form->next;
    }
    operators_route();
}

void operators_route(void)
{
    for (int i = 0; i < FORM_COUNT; i++) {
        const struct operator_form *form = &forms[i];
        if (!form->is_direct)
            continue;
        if (form->kind == PLAIN_NEW)
            operator_entries[i] = (operator_function *)(void (*)(void))(
                i == FORM_Znam ? entries.array_new : entries.plain_new);
        else if (form->kind == ANY_DELETE)
            operator_entries[i] = (operator_function *)(void (*)(void))entries.free;
    }
}

operator_function *const *operator_entry_named(const char *symbol)
{
    for (int i = 0; i < FORM_COUNT; i++)
        if (strcmp(forms[i].name, symbol) == 0)
            return &operator_entries[i];
    return NULL;
}

COLD static void *new_slowly(const struct operator_form *form, size_t size, uintptr_t second,
                             uintptr_t third, hook_frame frame)
{
    operator_function *next = form->next;
    if (form->is_allocators || !next)
        failure_note(size, frame);
    if (!next && !strstr(form->name, "nothrow"))
        abort();
    begin_unguarded_allocation();
    void *block = next ? next(size, second, third) : NULL;
    return block && form->is_allocators
               ? finish_unguarded_allocation(block, size, frame, form->callee)
               : block;
}

void *new_after_failure(size_t size, hook_frame frame, enum callee callee)
{
    return new_slowly(&forms[callee == CALLEE__Znam ? FORM_Znam : FORM_Znwm], size, 0, 0, frame);
}

static void *new_directly(size_t size, size_t alignment, hook_frame frame, enum callee callee)
{
    struct thread_state *self = hook_enter(frame, TO_ALLOCATE);
    void *block = NULL;
    if (!alignment)
        block = real.malloc(size ? size : 1);
    else if (real.posix_memalign(&block, alignment < sizeof block ? sizeof block : alignment,
                                 size ? size : 1) != 0)
        block = NULL;
    return finish_allocation(self, block, block ? size : 0, frame, callee);
}

/* Serves the rarer forms, and any form whose call is the first of all. */
static void *call_form(const struct operator_form *form, uintptr_t first, uintptr_t second,
                       uintptr_t third, hook_frame frame)
{
    if (unlikely(!form->is_direct))
        start_catch_up(frame[1]);
    if (unlikely(!form->is_direct) && form->next)
        return form->next(first, second, third);
    if (form->kind == ANY_DELETE) {
        release_block((void *)first, frame);
        return NULL;
    }
    void *block = new_directly(first, form->kind == ALIGNED_NEW ? second : 0, frame, form->callee);
    return likely(block) ? block : new_slowly(form, first, second, third, frame);
}

#define GENERAL(symbol, kind)                                                                      \
    static void *general##symbol(uintptr_t first, uintptr_t second, uintptr_t third)               \
    {                                                                                              \
        return call_form(&forms[FORM##symbol], first, second, third, HOOK_FRAME);                  \
    }
OPERATOR_FORMS(GENERAL)

#define ENTRY(symbol, kind) general##symbol,
operator_function *operator_entries[FORM_COUNT] = {OPERATOR_FORMS(ENTRY)};
