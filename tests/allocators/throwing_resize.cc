/* mi_new_realloc that fails, and then throws or is rescued by the new-handler. Debian builds
 * mimalloc as C, which aborts instead, so with -DLIBRARY this file stands in for a C++ build.
 * With -DAPART, that leaves malloc to libc. */
#include <new>

#include <cstdlib>

#ifdef APART
#define malloc mi_malloc
#define calloc mi_calloc
#define realloc mi_realloc
#define free mi_free
extern "C" void *mi_malloc(size_t size);
extern "C" void mi_free(void *block);
#endif

#ifdef LIBRARY
extern "C" {
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

size_t largest_block = 1 << 20;

static void *resize(void *block, size_t size)
{
    return size > largest_block ? nullptr : __libc_realloc(block, size);
}

int mi_version()
{
    return 209;
}
void *malloc(size_t size)
{
    return __libc_malloc(size);
}
void *calloc(size_t count, size_t size)
{
    return __libc_calloc(count, size);
}
void *realloc(void *block, size_t size)
{
    return resize(block, size);
}
void free(void *block)
{
    __libc_free(block);
}

void *mi_new_realloc(void *block, size_t size)
{
    void *moved;
    while (!(moved = resize(block, size))) {
        if (!std::get_new_handler())
            throw std::bad_alloc();
        std::get_new_handler()();
    }
    return moved;
}
}
#else
extern "C" void *mi_new_realloc(void *block, size_t size);
extern "C" size_t largest_block;

static void *volatile kept[3], *volatile reserve;

__attribute__((noinline)) static void refused()
{
    for (int i = 0; i < 2; i++) {
        kept[i] = mi_new_realloc(malloc(10), 1000);
        try {
            kept[i] = mi_new_realloc(kept[i], 2 << 20);
            abort();
        } catch (const std::bad_alloc &) {
        }
    }
    free(kept[0]);
    kept[0] = nullptr;
}

__attribute__((noinline)) static void rescued()
{
    reserve = malloc(5000);
    std::set_new_handler([] {
        free(reserve);
        largest_block = 4 << 20;
    });
    kept[2] = mi_new_realloc(malloc(10), 2 << 20);
}

int main()
{
    refused();
    rescued();
}
#endif
