/* What is called first under --python. The build turns this file's last calls into jumps, so what
 * they lead to takes their place on the stack. */
#include "preload/calls/quick.h"
#include "preload/loader/allocator.h"
#include "preload/python/allocator_hooks.h"

#define CALLER ((uintptr_t)__builtin_return_address(0))

/* The guard would pass these calls on too, but only after a look for a signal handler. */
HOT bool is_for_hooked_allocator(uintptr_t caller)
{
    return python_is_allocating && range_holds(python.range, caller);
}

/* The interpreter calls malloc between choosing its allocators and making its first object. */
NOT_INLINED static void *meet_and_allocate(size_t size, uintptr_t caller)
{
    if (!python.is_known || !python.is_initialized() || python_hooks.may_be_dropped)
        python_meet(caller);
    return python_hooks.entries.malloc(size);
}

static void *enter_malloc(size_t size)
{
    uintptr_t caller = CALLER;
    if (is_for_hooked_allocator(caller))
        return real.malloc(size);
    if (python.is_known ? range_holds(python.range, caller)
                        : python_hooks.strangers[caller % PYTHON_STRANGERS] != caller)
        return meet_and_allocate(size, caller);
    return python_hooks.entries.malloc(size);
}

static void *enter_calloc(size_t count, size_t size)
{
    return (is_for_hooked_allocator(CALLER) ? real.calloc : python_hooks.entries.calloc)(count,
                                                                                         size);
}

static void *enter_realloc(void *old, size_t size)
{
    return (is_for_hooked_allocator(CALLER) ? real.realloc : python_hooks.entries.realloc)(old,
                                                                                           size);
}

static void enter_free(void *pointer)
{
    (is_for_hooked_allocator(CALLER) ? real.free : python_hooks.entries.free)(pointer);
}

static void *enter_new(size_t size)
{
    return python_hooks.entries.plain_new(size);
}

static void *enter_array_new(size_t size)
{
    return python_hooks.entries.array_new(size);
}

const struct entries python_entries = {enter_malloc, enter_calloc, enter_realloc,
                                       enter_free,   enter_new,    enter_array_new};

/* Under --sample, a small block that is not picked is only counted. */
HOT bool count_unless_sampled(size_t size)
{
    struct thread_state *self = this_thread;
    if (size - 1 >= python_hooks.largest_unwatched || !enter_unless_sampled(self, size, HOOK_PLACE))
        return false;
    self->newest_block = 0;
    hook_leave(self);
    return true;
}

HOT bool is_surely_no_sample(const void *block)
{
    return likely(!block_filter[(uintptr_t)block >> BLOCK_FILTER_SHIFT & python_hooks.filter_mask]);
}

#define WRAPPERS(name, domain)                                                                     \
    static void *name##_malloc(void *context, size_t size)                                         \
    {                                                                                              \
        if (count_unless_sampled(size))                                                            \
            return python_hooks.wrapped[domain].malloc(context, size);                             \
        return python_malloc(context, size, &python_hooks.wrapped[domain]);                        \
    }                                                                                              \
    static void *name##_calloc(void *context, size_t count, size_t size)                           \
    {                                                                                              \
        if (count_unless_sampled(saturating_product(count, size)))                                 \
            return python_hooks.wrapped[domain].calloc(context, count, size);                      \
        return python_calloc(context, count, size, &python_hooks.wrapped[domain]);                 \
    }                                                                                              \
    static void *name##_realloc(void *context, void *old, size_t size)                             \
    {                                                                                              \
        return python_realloc(context, old, size, &python_hooks.wrapped[domain]);                  \
    }                                                                                              \
    static void name##_free(void *context, void *block)                                            \
    {                                                                                              \
        if (is_surely_no_sample(block))                                                            \
            python_hooks.wrapped[domain].free(context, block);                                     \
        else                                                                                       \
            python_free(context, block, &python_hooks.wrapped[domain]);                            \
    }

WRAPPERS(memory, PYTHON_DOMAIN_MEMORY)
WRAPPERS(objects, PYTHON_DOMAIN_OBJECTS)

const struct python_allocator python_wrappers[PYTHON_DOMAINS] = {
    [PYTHON_DOMAIN_MEMORY] = {NULL, memory_malloc, memory_calloc, memory_realloc, memory_free},
    [PYTHON_DOMAIN_OBJECTS] = {NULL, objects_malloc, objects_calloc, objects_realloc, objects_free},
};
