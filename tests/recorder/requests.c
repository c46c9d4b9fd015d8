/* A server with a thread for each request, four at a time. Usage: requests COUNT */
#include <pthread.h>
#include <stdlib.h>

static void *volatile kept;

static void *serve(void *unused)
{
    void *volatile scratch = malloc(1000);
    free(scratch);
    kept = malloc(10);
    return unused;
}

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left -= 4) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, serve, NULL);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}
