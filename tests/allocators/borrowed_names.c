/* Functions with the names of well-known allocators', which are nothing of the kind. */
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): this one defines a function. */
#define BORROWED(name)                                                                             \
    __attribute__((noinline)) LINKAGE void *name(long size, long b, long c, long d, long e,        \
                                                 long f, long g, long h)                           \
    {                                                                                              \
        return (void *)(size + b + c + d + e + f + g + h);                                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define NAMES(EACH)                                                                                \
    EACH(tc_new)                                                                                   \
    EACH(tc_malloc)                                                                                \
    EACH(tc_free)                                                                                  \
    EACH(mi_malloc)                                                                                \
    EACH(mi_free) EACH(mallocx) EACH(dallocx) EACH(je_malloc) EACH(je_free) EACH(vfree)
#define CHECK(name)                                                                                \
    function = name;                                                                               \
    wrong |= function(1000, 1, 2, 3, 4, 5, 6, 7) != (void *)1028;

#ifndef LINKAGE
#define LINKAGE
#endif

NAMES(BORROWED)

void *volatile kept;

int main(void)
{
    void *(*volatile function)(long, long, long, long, long, long, long, long);
    int wrong = 0;
    NAMES(CHECK)
    kept = malloc(300);
    return wrong;
}
