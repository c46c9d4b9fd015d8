/* Frees 1,000 blocks with their heap or arena, and keeps one of 777 bytes in another. Or loses
 * one, whose address stays in memory that the allocator hands out again. */
#include "scenario.h"

static void *volatile kept;

#ifdef MIMALLOC
#include <mimalloc.h>
#define TAKE(size) mi_malloc(size)
#define RESIZE(block, size) mi_realloc(block, size)
#else
#include <jemalloc/jemalloc.h>
#define TAKE(size) mallocx(size, 0)
#define RESIZE(block, size) rallocx(block, size, 0)
#endif

NOINLINE static void leave_stale_pointers(void)
{
    void **blocks[100], *leak = TAKE(777);
    for (size_t i = 0; i < 100; i++)
        (blocks[i] = TAKE(2000))[200] = leak;
    for (size_t i = 0; i < 100; i++)
        free(keep(blocks[i]));
}

NOINLINE static void scrub(void)
{
    char room[16384] = {0};
    keep(room);
}

static void reused(char **arguments)
{
    static void *volatile blocks[100];
    leave_stale_pointers();
    for (size_t i = 0; i < 100; i++)
        blocks[i] = strcmp(arguments[0], "new") == 0 ? TAKE(2000) : RESIZE(TAKE(8), 2000);
    kept = blocks[0];
    scrub();
}

#ifdef MIMALLOC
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

SCENARIOS(SCENARIO(destroy), SCENARIO(reused))
#else
void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */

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
    static void *volatile foreign;
    char name[40];
    foreign = __libc_malloc(100); /* jemalloc must not be asked about this. */
    CHECK(foreign);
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
    unsigned usual, doomed = (unsigned)mib[1];
    size_t length = sizeof usual;
    CHECK(mallctl("thread.arena", &usual, &length, &doomed, length) == 0);
    kept = malloc(64 * MIB);
    CHECK(mallctl("thread.arena", NULL, NULL, &usual, length) == 0);
    CHECK(mallctl("thread.tcache.flush", NULL, NULL, NULL, 0) == 0);
    kept = malloc(777);
    CHECK(mallctlbymib(mib, parts, NULL, NULL, NULL, 0) == 0);
    mib[1] = 0; /* jemalloc refuses this, so nothing is freed. */
    CHECK(mallctlbymib(mib, parts, NULL, NULL, NULL, 0) != 0);
}

SCENARIOS(SCENARIO(destroy), SCENARIO(reset), SCENARIO(reused))
#endif
