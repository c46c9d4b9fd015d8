/* Memory that malloc's figures miss: a direct mapping, and a deep call that allocates nothing. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MEBIBYTE = 1 << 20 };

static void *volatile kept;

__attribute__((noinline)) static void map_directly(void)
{
    kept = mmap(NULL, 64 * MEBIBYTE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

__attribute__((noinline)) static void grow_heap(void)
{
    for (int i = 0; i < 16 * 1024; i++)
        kept = malloc(1024);
}

__attribute__((noinline)) static int descend(int levels)
{
    char page[4096];
    kept = memset(page, levels, sizeof page);
    int sum = levels > 0 ? descend(levels - 1) + page[levels] : 0;
    kept = NULL;
    return sum;
}

int main(void)
{
    map_directly();
    void *mapping = kept;
    grow_heap();
    free(kept);
    descend(512);
    return munmap(mapping, 64 * MEBIBYTE);
}
