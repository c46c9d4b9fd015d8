/* Tells Valgrind of a pool, or with -DOTHER makes a client request of another kind. */
#include <stdlib.h>
#include <valgrind/valgrind.h>

char *volatile pool;

int main(void)
{
    pool = malloc(4096);
#ifdef OTHER
    return (int)RUNNING_ON_VALGRIND;
#else
    VALGRIND_CREATE_MEMPOOL(pool, 0, 0);
    VALGRIND_MEMPOOL_ALLOC(pool, pool + 64, 64);
    return 0;
#endif
}
