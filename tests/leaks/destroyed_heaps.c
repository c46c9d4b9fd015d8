/* Frees 1,000 blocks with their heap or arena, and keeps one of 777 bytes in another. */
#include "scenario.h"

static void *volatile kept;

#ifdef MIMALLOC
#include <mimalloc.h>

static void destroy(char **arguments)
{
    (void)arguments;
    mi_heap_t *doomed = mi_heap_new();
    kept = mi_malloc(777);
    for (size_t i = 0; i < 1000; i++)
        keep(i % 2 ? mi_heap_malloc(doomed, 10 * i)
                   : mi_heap_malloc_aligned(doomed, 1000, (size_t)16 << i % 12));
    mi_heap_destroy(doomed);
}

SCENARIOS(SCENARIO(destroy))
#else
#include <jemalloc/jemalloc.h>

static unsigned fill_new_arena(size_t count, size_t size)
{
    unsigned arena;
    size_t length = sizeof arena;
    CHECK(mallctl("arenas.create", &arena, &length, NULL, 0) == 0);
    for (size_t i = 0; i < count; i++)
        kept = mallocx(size + 10 * i, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE);
    return arena;
}

static void destroy(char **arguments)
{
    (void)arguments;
    char name[40];
    snprintf(name, sizeof name, "arena.%u.destroy", fill_new_arena(1000, 10));
    fill_new_arena(1, 777);
    CHECK(mallctl(name, NULL, NULL, NULL, 0) == 0);
}

static void reset(char **arguments)
{
    (void)arguments;
    size_t mib[3], parts = 3;
    CHECK(mallctlnametomib("arena.0.reset", mib, &parts) == 0);
    mib[1] = fill_new_arena(1000, 10);
    kept = malloc(777);
    CHECK(mallctlbymib(mib, parts, NULL, NULL, NULL, 0) == 0);
    mib[1] = 0; /* jemalloc refuses this, so nothing is freed. */
    CHECK(mallctlbymib(mib, parts, NULL, NULL, NULL, 0) != 0);
}

SCENARIOS(SCENARIO(destroy), SCENARIO(reset))
#endif
