/* Grows one thing at a time. Usage: scale blocks|stacks|threads COUNT
 * Every block comes from keep_block(), so that its count can be checked. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LEVELS = 7, BLOCKS_PER_THREAD = 5000, MOST_THREADS = 1000 };

static __thread void *volatile kept;
static pthread_barrier_t all_started;

__attribute__((noinline)) static void keep_block(void)
{
    void **block = malloc(16);
    if (!block)
        abort();
    *block = kept;
    kept = block;
}

/* The distinct operand keeps the compiler from merging the eight calls. */
#define BRANCH(digit)                                                                              \
    case digit:                                                                                    \
        descend(path / 8, levels - 1);                                                             \
        __asm__ volatile("" ::"i"(digit));                                                         \
        break

/* Each octal digit of the path picks a call site, so each path has a stack of its own. */
__attribute__((noinline)) static void descend(long path, int levels)
{
    if (levels == 0) {
        keep_block();
        return;
    }
    switch (path % 8) {
        BRANCH(0);
        BRANCH(1);
        BRANCH(2);
        BRANCH(3);
        BRANCH(4);
        BRANCH(5);
        BRANCH(6);
        BRANCH(7);
    }
}

static void *work(void *unused)
{
    for (int i = 0; i < BLOCKS_PER_THREAD; i++)
        keep_block();
    pthread_barrier_wait(&all_started);
    return unused;
}

static void run_threads(long count)
{
    pthread_t threads[MOST_THREADS];
    pthread_barrier_init(&all_started, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, NULL))
            abort();
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = atol(argv[2]);
    if (!strcmp(argv[1], "blocks"))
        for (long i = 0; i < count; i++)
            keep_block();
    else if (!strcmp(argv[1], "stacks"))
        for (long i = 0; i < count; i++)
            descend(i, LEVELS);
    else if (!strcmp(argv[1], "threads") && count <= MOST_THREADS)
        run_threads(count);
    else
        return 2;
    return 0;
}
