/* Threads with deep stacks, and every way to change a mapping. Prints its final size in bytes. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))

enum { MEBIBYTE = 1 << 20, THREADS = 4 };

static void *volatile kept;
static pthread_barrier_t all_started;

APART static void *use_a_mebibyte_of_stack(void *unused)
{
    char pages[MEBIBYTE];
    kept = memset(pages, 1, sizeof pages);
    pthread_barrier_wait(&all_started);
    kept = NULL;
    return unused;
}

APART static void remap_and_punch(void)
{
    char *pages = mmap(NULL, MEBIBYTE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages = mremap(pages, MEBIBYTE, 80 * MEBIBYTE, MREMAP_MAYMOVE);
    munmap(pages + MEBIBYTE, 4 * MEBIBYTE);
    kept = pages;
}

APART static void grow_a_mapped_block(void)
{
    kept = malloc(MEBIBYTE);
    kept = realloc(kept, 30 * MEBIBYTE);
}

APART static void bystander(void)
{
    kept = malloc(100);
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_started, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, use_a_mebibyte_of_stack, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    remap_and_punch();
    grow_a_mapped_block();
    kept = sbrk(8 * MEBIBYTE);
    bystander();

    char sizes[100];
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || !fgets(sizes, sizeof sizes, statm))
        return 1;
    printf("%ld\n", strtol(sizes, NULL, 10) * sysconf(_SC_PAGESIZE));
    return 0;
}
