/* As a library, an allocator that gives each block a mapping of its own, apart from all others, and
 * keeps a pointer to the block in it. As a program, it loses 3,000 blocks. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef LIBRARY
enum { GAP = 65536 };

struct header {
    void *block;
    size_t size;
};

void *malloc(size_t size)
{
    size_t length = (sizeof(struct header) + size + GAP - 1) / GAP * GAP;
    struct header *header =
        mmap(NULL, length + GAP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap((char *)header + length, GAP);
    *header = (struct header){header + 1, size};
    return header->block;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *old, size_t size)
{
    size_t old_size = old ? ((struct header *)old)[-1].size : 0;
    void *block = malloc(size);
    return old ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

void free(void *block)
{
    (void)block;
}
#else
int main(void)
{
    for (int i = 0; i < 3000; i++)
        if (!malloc(100))
            return 1;
}
#endif
