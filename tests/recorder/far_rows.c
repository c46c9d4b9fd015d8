/* Uses up the rows that a slot can name, and then works from new stacks. Usage: far_rows ROUNDS */
#include <pthread.h>
#include <stdlib.h>

enum { PATH_BITS = 20, KEPT_BLOCKS = 100 };

static void *volatile kept[KEPT_BLOCKS];

/* Each bit of the path picks a call site. The operands keep the two calls apart. */
__attribute__((noinline)) static void descend(unsigned path, int bits)
{
    if (bits == 0) {
        kept[0] = malloc(1);
        free(kept[0]);
    } else if (path >> (bits - 1) & 1) {
        descend(path, bits - 1);
        __asm__ volatile("" ::"i"(1));
    } else {
        descend(path, bits - 1);
        __asm__ volatile("" ::"i"(0));
    }
}

__attribute__((noinline)) static void renew(long round)
{
    free(kept[round % KEPT_BLOCKS]);
    kept[round % KEPT_BLOCKS] = malloc(40);
}

__attribute__((noinline)) static void lengthen(int index)
{
    kept[index] = realloc(kept[index], 70);
}

static void *free_ten(void *unused)
{
    for (int i = KEPT_BLOCKS - 10; i < KEPT_BLOCKS; i++)
        free(kept[i]);
    return unused;
}

int main(int argc, char **argv)
{
    for (unsigned path = 0; path < 1 << PATH_BITS; path++)
        descend(path, PATH_BITS);
    kept[0] = NULL;
    for (long round = 0, rounds = argc > 1 ? atol(argv[1]) : 0; round < rounds; round++)
        renew(round);
    for (int i = 0; i < 20; i++)
        lengthen(i);
    pthread_t thread;
    return pthread_create(&thread, NULL, free_ten, NULL) || pthread_join(thread, NULL);
}
