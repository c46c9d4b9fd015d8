/* A mapped block shrinks, and leaves the only pointer to another in the rest of its page. With
 * USES_REST, the program then puts that pointer there itself. It waits for the end of its input. */
#include <malloc.h>

#include "scenario.h"

static void **volatile kept;

NOINLINE static void shrink(void)
{
    void **block = malloc(1000000), *other = block[100] = malloc(777);
    kept = realloc(keep(block), 64);
#ifdef USES_REST
    kept[malloc_usable_size(kept) / sizeof *kept - 1] = other;
#endif
    keep(other);
}

NOINLINE static void scrub(void)
{
    char room[16384] = {0};
    keep(room);
}

int main(void)
{
    shrink();
    scrub();
    announce();
    wait_for_end_of_input();
    return 0;
}
