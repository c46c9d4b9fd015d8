/* A program with the four functions that glibc asks of a replacement, and no more. */
#include <stdalign.h>

#include "scenario.h"

alignas(16) static char arena[MIB];
static size_t used;

static bool is_own(const void *block)
{
    return (size_t)((const char *)block - arena) < sizeof arena;
}

void *malloc(size_t size)
{
    char *block = arena + used;
    used += size / 16 * 16 + 16;
    return used <= sizeof arena ? block : NULL;
}

void *calloc(size_t count, size_t size)
{
    return keep(malloc(count * size));
}

void *realloc(void *old, size_t size)
{
    void *block = malloc(size);
    return block && old ? memmove(block, old, size) : block;
}

void free(void *block)
{
    CHECK(!block || is_own(block));
}

/* C++'s operator new, if the program is linked with it. */
__attribute__((weak)) void *_Znwm(size_t size);

int main(void)
{
    char *text = reallocarray(strdup("hello"), 10, 10);
    CHECK(is_own(text) && (!_Znwm || is_own(_Znwm(10))));
    puts(text);
    return 5;
}
