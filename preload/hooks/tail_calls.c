/* The hooks that only jump on, leaving no frame of their own. The build sees to it that they do. */
#include <stdlib.h>

#include "preload/calls/operators.h"
#include "preload/calls/pipeline.h"
#include "preload/os/kernel.h"
#include "preload/os/raw_calls.h"

EXPORT void *malloc(size_t size)
{
    return entries.malloc(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    return entries.calloc(count, size);
}

EXPORT void *realloc(void *old, size_t size)
{
    return entries.realloc(old, size);
}

EXPORT void free(void *pointer)
{
    entries.free(pointer);
}

#define OPERATOR(symbol, kind)                                                                     \
    EXPORT operator_function symbol;                                                               \
    void *symbol(uintptr_t first, uintptr_t second, uintptr_t third)                               \
    {                                                                                              \
        return operator_entries[FORM##symbol](first, second, third);                               \
    }

OPERATOR_FORMS(OPERATOR)

/* Some callers rely on there being no frame here: they switch stacks, or return twice. */
EXPORT raw_call_function hook_syscall __asm__("syscall");

long hook_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (unlikely(raw_call_changes_mappings(number)))
        return raw_call_mapping(number, a, b, c, d, e, f);
    bool is_watched = number == SYS_seccomp || number == SYS_prctl ||
                      number == SYS_landlock_restrict_self || raw_call_copies_process(number, a, b);
    return (likely(!is_watched) ? raw_call_next : raw_call_watched)(number, a, b, c, d, e, f);
}

raw_call_function raw_call_hook __attribute__((alias("syscall")));
