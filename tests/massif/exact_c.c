/* Every way in which C allocates. The peak is a spike that lives for one call. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *library_allocate(size_t size);

static void *volatile blocks[512];
static int count;

static void keep(void *block)
{
    blocks[count++] = block;
}

__attribute__((constructor)) static void before_main(void)
{
    keep(malloc(1234));
}

static inline void *twice_inlined(size_t size)
{
    return malloc(size);
}

static inline void inlined(size_t size)
{
    keep(twice_inlined(size));
    keep(twice_inlined(size + 1));
}

__attribute__((noinline)) static void branch(int levels)
{
    if (levels > 0) {
        branch(levels - 1);
        branch(levels / 2);
    }
    inlined(10 * (size_t)levels + 1);
}

__attribute__((noinline)) static void grow(void)
{
    char *text = NULL;
    for (size_t size = 10; size < 50000; size *= 3) {
        char *larger = realloc(text, size);
        if (!larger)
            abort();
        text = larger;
    }
    keep(text);
}

__attribute__((noinline)) static void aligned(void)
{
    void *block = NULL;
    if (posix_memalign(&block, 64, 1000) == 0)
        keep(block);
    keep(aligned_alloc(256, 2048));
    keep(memalign(32, 333));
    keep(valloc(5000));
}

/* An array of variable length makes this frame depend on the frame pointer. */
__attribute__((noinline)) static void on_the_stack(size_t length)
{
    char name[length + 1];
    memset(name, 'x', length);
    name[length] = '\0';
    keep(strdup(name));
}

static int compare(const void *left, const void *right)
{
    keep(calloc(3, 7));
    return *(const int *)left - *(const int *)right;
}

__attribute__((noinline)) static void spike(void)
{
    void *volatile block = malloc(1000000);
    free(block);
}

int main(int argc, char **argv)
{
    int numbers[] = {3, 1, 2};
    branch(5);
    grow();
    aligned();
    on_the_stack(100 + (size_t)argc);
    qsort(numbers, 3, sizeof *numbers, compare);
    keep(malloc((size_t)argc - 1));
    keep(library_allocate(4321));
    puts(argv[0]);
    spike();
    while (count > 10)
        free(blocks[--count]);
    return 0;
}
