/* Leaves a small recording that holds one of everything. */
#include <massline.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>

static void *volatile kept;

static void *work(void *block)
{
    free(block);
    for (size_t size = 1; size < 1000000; size *= 9)
        kept = malloc(size);
    return NULL;
}

int main(int argc, char **argv)
{
    massline_enter_region(argv[0]);
    kept = calloc(10, 100);
    massline_leave_region();
    massline_snapshot("before the thread");
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, kept) == 0)
        pthread_join(thread, NULL);
    free(kept);
    kept = malloc(PTRDIFF_MAX - (size_t)argc);
    return raise(SIGKILL);
}
