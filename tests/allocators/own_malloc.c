/* A malloc of its own, whose entry is of the kind that ENTRY names. It forwards to the next one. */
#include <dlfcn.h>

#include "scenario.h"

extern void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */
extern void __libc_free(void *block);    /* NOLINT(bugprone-reserved-identifier) */

void *(*next_malloc)(size_t) = __libc_malloc;
int always = 1;

#ifndef ENTRY
#define ENTRY "jmp *next_malloc(%rip)"
#endif

#ifdef __x86_64__
__asm__(
    ".text; .globl malloc; .type malloc, @function; malloc: .cfi_startproc; " ENTRY
    "; .cfi_endproc; .size malloc, . - malloc; .type after, @function; after: ret; .size after, 1");
#endif

NOINLINE void free(void *block)
{
    __libc_free(block);
}

ALLOCATOR(held)

int main(void)
{
    if (!keep(held(1000)))
        return 1;
    free(held(500));
    next_malloc = dlsym(RTLD_NEXT, "malloc");
    return !keep(held(1000));
}
