/* A tree worth trimming: wrappers, recursion, an inlined call, small sites, a leak, and a block
 * that outlives main. The heap and its overhead peak at one instant, and no block ever shrinks. */
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

static void *volatile blocks[256];
static int count;

static void keep(void *block)
{
    blocks[count++] = block;
}

APART static void *inner_wrapper(size_t size)
{
    return memset(malloc(size), 1, 1);
}

APART static void *outer_wrapper(size_t size)
{
    return memset(inner_wrapper(size), 2, 1);
}

__attribute__((always_inline)) static inline void inlined(size_t size)
{
    keep(calloc(size, 3));
}

APART static void noise(void)
{
    keep(malloc(30001));
}

APART static void descend(int levels)
{
    if (levels == 0)
        keep(outer_wrapper(50003));
    else
        descend(levels - 1);
    keep(malloc(100 * (size_t)levels + 7));
}

APART static void small_sites(void)
{
    keep(malloc(11));
    keep(malloc(222));
    keep(inner_wrapper(3333));
    inlined(4444);
}

static void after_main(void)
{
    keep(malloc(9001));
}

int main(void)
{
    atexit(after_main);
    noise();
    small_sites();
    descend(6);
    for (size_t i = 1; i <= 40; i++)
        keep(outer_wrapper(50 * i));
    inlined(7001);
    while (count > 5)
        free(blocks[--count]);
    return 0;
}
