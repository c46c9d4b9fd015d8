/* Blocks that enter by one of an allocator's interfaces, and leave by another. The names are weak,
 * as in programs that ask which allocator they have. */
#include <dlfcn.h>

#include "scenario.h"

#define WEAK __attribute__((weak))
WEAK void *mallocx(size_t size, int flags);
WEAK void *rallocx(void *block, size_t size, int flags);
WEAK size_t xallocx(void *block, size_t size, size_t extra, int flags);
WEAK void dallocx(void *block, int flags);
WEAK void sdallocx(void *block, size_t size, int flags);
WEAK int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
WEAK void *tc_malloc(size_t size);
WEAK void *tc_realloc(void *block, size_t size);
WEAK void *tc_new(size_t size);
WEAK void tc_free(void *block);
WEAK void tc_free_sized(void *block, size_t size);
WEAK void tc_delete(void *block);
WEAK void *mi_malloc(size_t size);
WEAK void *mi_realloc(void *block, size_t size);
WEAK void *mi_new(size_t size);
WEAK void mi_free(void *block);
WEAK void mi_free_size(void *block, size_t size);

ALLOCATOR(tiny)
ALLOCATOR(scattered)

/* Each makes 5 allocations of 100 bytes, and resizes one of them to 5000, which it keeps. */
NOINLINE static void use_jemalloc(void)
{
    free(mallocx(100, 0));
    dallocx(keep(malloc(100)), 0);
    sdallocx(keep(malloc(100)), 100, 0);
    free(((__typeof__(mallocx) *)dlsym(RTLD_DEFAULT, "mallocx"))(100, 0));
    keep(rallocx(mallocx(100, 0), 5000, 0));
}

NOINLINE static void use_tcmalloc(void)
{
    free(tc_malloc(100));
    tc_free(keep(malloc(100)));
    tc_free_sized(keep(malloc(100)), 100);
    tc_delete(tc_new(100));
    keep(tc_realloc(tc_malloc(100), 5000));
}

NOINLINE static void use_mimalloc(void)
{
    free(mi_malloc(100));
    mi_free(keep(malloc(100)));
    mi_free_size(keep(malloc(100)), 100);
    mi_free(mi_new(100));
    keep(mi_realloc(mi_malloc(100), 5000));
}

NOINLINE static void resize_in_place(void)
{
    void *block = mallocx(100, 0);
    CHECK(xallocx(block, 110, 0, 0) >= 110 && xallocx(block, MIB, 0, 0) < MIB);
}

static void mix(char **arguments)
{
    (void)arguments;
    if (mallocx) {
        use_jemalloc();
        resize_in_place();
    } else if (tc_malloc) {
        use_tcmalloc();
    } else if (mi_malloc) {
        use_mimalloc();
    }
    /* These lie 8 bytes apart. */
    void *blocks[1000];
    for (int i = 0; i < 1000; i++)
        blocks[i] = tiny(8);
    for (int i = 0; i < 1000; i += 2)
        free(blocks[i]);
}

/* jemalloc holds its locks while it starts and ends these. */
static void background_threads(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 40; i++) {
        bool enable = i % 2 == 0;
        usleep(3000);
        CHECK(mallctl("background_thread", NULL, NULL, &enable, sizeof enable) == 0);
    }
}

/* Frees fifteen in every sixteen of 64 MiB of blocks, and then goes on allocating for a while. */
static void fragment(char **arguments)
{
    (void)arguments;
    static void *blocks[1 << 18];
    for (int i = 0; i < 1 << 18; i++)
        blocks[i] = memset(scattered(256), 1, 256);
    for (int i = 0; i < 1 << 18; i++)
        if (i % 16 != 15)
            free(blocks[i]);
    for (int i = 0; i < 200; i++) {
        free(tiny(50000));
        usleep(1000);
    }
}

SCENARIOS(SCENARIO(mix), SCENARIO(background_threads), SCENARIO(fragment))
