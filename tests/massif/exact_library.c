/* A shared library that allocates, as it is loaded and when it is called. */
#include <stdlib.h>
#include <string.h>

void *library_allocate(size_t size);

static void *volatile table;

__attribute__((constructor)) static void build_table(void)
{
    table = calloc(77, 13);
}

void *library_allocate(size_t size)
{
    return memset(malloc(size), 1, size);
}
