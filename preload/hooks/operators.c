/* The operators of the C++ runtimes and of allocators come down to malloc and free, so the hooks
 * call those, with no frame between. The real operator runs only when that fails: it calls the
 * new-handler and throws, so no hook is under way by then.
 *
 * A program may replace some forms, and the runtime's other forms then lead to those. So wherever
 * a form might not end in malloc, it is only passed on, and the malloc hooks see the rest. */
#include "preload/hooks/operators.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "preload/hooks/calls.h"
#include "preload/hooks/linkage.h"
#include "preload/process/lifecycle.h"

enum { FORM_COUNT = 20 };

/* Every form takes at most three words. */
typedef void *operator_function(uintptr_t first, uintptr_t second, uintptr_t third);

struct operator_form {
    const char *name;
    operator_function *next; /* NULL if the C++ runtime lacks this form. */
    bool is_direct;
    bool is_allocators; /* `next` does not call malloc. */
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker makes these. */
extern INTERNAL struct operator_form __start_operator_forms[], __stop_operator_forms[];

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
        names[i] = __start_operator_forms[i].name;
    linkage_withdraw(module_at(&recorder), names);
}

void operators_resolve(void)
{
    if (!dlsym(RTLD_NEXT, "_Znwm")) {
        withdraw_operators();
        return;
    }
    bool any_replaced = allocator_is_preempted();
    for (struct operator_form *form = __start_operator_forms; form < __stop_operator_forms;
         form++) {
        void *next = dlsym(RTLD_NEXT, form->name);
        const struct link_map *module = next ? module_at(next) : NULL;
        *(void **)&form->next = next;
        form->is_allocators = module && module == allocator_module();
        any_replaced |= module_preempting(form->name) ||
                        (module && !form->is_allocators && !is_runtime(module));
    }
    for (struct operator_form *form = __start_operator_forms; form < __stop_operator_forms; form++)
        form->is_direct = form->is_allocators || !any_replaced || !form->next;
}

COLD static void *new_slowly(const struct operator_form *form, size_t size, uintptr_t second,
                             uintptr_t third, hook_frame frame)
{
    operator_function *next = form->next;
    if (form->is_allocators || !next)
        hook_note_failure(size, frame);
    if (!next && !strstr(form->name, "nothrow"))
        abort();
    void *block = next ? next(size, second, third) : NULL;
    if (!block || !form->is_allocators)
        return block;
    const struct slot *slot = slot_find((uintptr_t)block);
    if (slot && slot->row)
        return block;
    return finish_rare_allocation(hook_enter(frame, TO_ALLOCATE), block, size, frame);
}

/* The first call of all may be to an operator. */
COLD static bool is_direct_once_started(const struct operator_form *form, hook_frame frame)
{
    lifecycle_catch_up(frame[1]);
    return form->is_direct || !form->next;
}

static void *new_directly(size_t size, size_t alignment, hook_frame frame)
{
    struct writer *self = hook_enter(frame, TO_ALLOCATE);
    void *block = NULL;
    if (likely(!alignment))
        block = real.malloc(size ? size : 1);
    else if (real.posix_memalign(&block, alignment < sizeof block ? sizeof block : alignment,
                                 size ? size : 1) != 0)
        block = NULL;
    return finish_allocation(self, block, block ? size : 0, frame);
}

#define FORM(symbol)                                                                               \
    static struct operator_form form##symbol                                                       \
        __attribute__((used, section("operator_forms"), aligned(8))) = {.name = #symbol};          \
    EXPORT operator_function symbol

#define IS_DIRECT(symbol)                                                                          \
    (likely(form##symbol.is_direct) || is_direct_once_started(&form##symbol, HOOK_FRAME))

#define NEW(symbol, is_aligned)                                                                    \
    FORM(symbol);                                                                                  \
    void *symbol(uintptr_t size, uintptr_t second, uintptr_t third)                                \
    {                                                                                              \
        if (!IS_DIRECT(symbol))                                                                    \
            return form##symbol.next(size, second, third);                                         \
        void *block = new_directly(size, (is_aligned) ? second : 0, HOOK_FRAME);                   \
        if (unlikely(!block))                                                                      \
            block = new_slowly(&form##symbol, size, second, third, HOOK_FRAME);                    \
        return block;                                                                              \
    }

#define DELETE(symbol)                                                                             \
    FORM(symbol);                                                                                  \
    void *symbol(uintptr_t block, uintptr_t second, uintptr_t third)                               \
    {                                                                                              \
        if (!IS_DIRECT(symbol))                                                                    \
            return form##symbol.next(block, second, third);                                        \
        release_block((void *)block, HOOK_FRAME);                                                  \
        return NULL;                                                                               \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier): the C++ ABI's names. */
NEW(_Znwm, false)
NEW(_Znam, false)
NEW(_ZnwmRKSt9nothrow_t, false)
NEW(_ZnamRKSt9nothrow_t, false)
NEW(_ZnwmSt11align_val_t, true)
NEW(_ZnamSt11align_val_t, true)
NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, true)
NEW(_ZnamSt11align_val_tRKSt9nothrow_t, true)

DELETE(_ZdlPv)
DELETE(_ZdaPv)
DELETE(_ZdlPvm)
DELETE(_ZdaPvm)
DELETE(_ZdlPvRKSt9nothrow_t)
DELETE(_ZdaPvRKSt9nothrow_t)
DELETE(_ZdlPvSt11align_val_t)
DELETE(_ZdaPvSt11align_val_t)
DELETE(_ZdlPvmSt11align_val_t)
DELETE(_ZdaPvmSt11align_val_t)
DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)
DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)
/* NOLINTEND(bugprone-reserved-identifier) */
