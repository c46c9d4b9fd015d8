/* A library with an allocator linked into it, whose functions ALLOCATOR and RELEASER name. */
#include <stddef.h>

void *ALLOCATOR(size_t size, int flags);
void RELEASER(void *block, int flags);
void use_allocator(void);

enum { TINY_BLOCKS = 3000 };

static void *volatile early, *volatile tiny[TINY_BLOCKS], *volatile large;

__attribute__((constructor, noinline)) static void in_constructor(void)
{
    early = ALLOCATOR(5000, 0);
}

__attribute__((destructor)) static void in_destructor(void)
{
    RELEASER(early, 0);
}

/* They lie closer together than glibc's ever do. */
__attribute__((noinline)) static void make_tiny(void)
{
    for (int i = 0; i < TINY_BLOCKS; i++)
        tiny[i] = ALLOCATOR(8, 0);
    for (int i = 0; i < TINY_BLOCKS; i += 3)
        RELEASER(tiny[i], 0);
}

__attribute__((noinline)) static void make_large(void)
{
    large = ALLOCATOR(64 << 20, 0);
}

__attribute__((noinline)) static void lose_some(void)
{
    for (int i = 0; i < 100; i++)
        large = ALLOCATOR(48, 0);
}

void use_allocator(void)
{
    make_tiny();
    lose_some();
    make_large();
}
