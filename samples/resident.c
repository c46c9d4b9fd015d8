/* RSS that is not the heap. The largest block is a matrix that is hardly used. What fills memory is
 * a table that this shares with its workers, and an arena that it maps for itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MIB ((size_t)1 << 20)
#define WRITABLE (PROT_READ | PROT_WRITE)

static char *checked(char *start)
{
    if (start == MAP_FAILED)
        abort();
    return start;
}

static char *make_matrix(void)
{
    char *matrix = calloc(400, MIB);
    if (!matrix)
        abort();
    return memset(matrix, 1, 8 * MIB);
}

static char *share_table(void)
{
    return memset(checked(mmap(NULL, 96 * MIB, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)), 2,
                  96 * MIB);
}

static char *reserve_arena(void)
{
    return memset(checked(mmap(NULL, 256 * MIB, WRITABLE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), 3,
                  32 * MIB);
}

int main(void)
{
    char *volatile matrix = make_matrix(); /* Or a compiler may drop the block. */
    const char *table = share_table();
    const char *arena = reserve_arena();
    printf("%d\n", matrix[0] + table[0] + arena[0]);
    free(matrix);
}
