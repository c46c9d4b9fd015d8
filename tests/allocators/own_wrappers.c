/* Counts its own calls, and finds the real functions on first use. WRAPPED says how many it wraps.
 * With INNER, it frees by libc's inner name. With LIBRARY there is no main, and with no WRAPPED
 * there is nothing else. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define NEXT(name)                                                                                 \
    static __typeof__(name) *next;                                                                 \
    if (!next)                                                                                     \
        *(void **)&next = dlsym(RTLD_NEXT, #name);                                                 \
    calls++

void __libc_free(void *block); /* NOLINT(bugprone-reserved-identifier) */

#ifndef WRAPPED
#define WRAPPED 0
#endif

static volatile long calls;

#if WRAPPED >= 1
__attribute__((noinline)) void *malloc(size_t size)
{
    NEXT(malloc);
    return next(size);
}
#endif

#if WRAPPED >= 2
__attribute__((noinline)) void free(void *block)
{
#ifdef INNER
    __libc_free(block);
#else
    NEXT(free);
    next(block);
#endif
}
#endif

#if WRAPPED >= 4
__attribute__((noinline)) void *calloc(size_t count, size_t size)
{
    NEXT(calloc);
    return next(count, size);
}

__attribute__((noinline)) void *realloc(void *block, size_t size)
{
    NEXT(realloc);
    return next(block, size);
}
#endif

#ifndef LIBRARY
void *volatile kept;

int main(void)
{
    kept = malloc(1000);
    free(realloc(kept, 5000));
    kept = malloc(7000);
    printf("%ld calls, %s\n", calls, dlerror() ? "an error" : "no error");
    dlclose(dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL));
    return dlsym(RTLD_DEFAULT, "no_such_name") || !dlerror();
}
#endif
