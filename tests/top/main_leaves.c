/* The main thread ends first. Then a worker touches 64 MiB, prints the PID, and holds the block
 * until its input ends. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_t main_thread;
static void *volatile block;

static void *work(void *unused)
{
    pthread_join(main_thread, NULL);
    block = malloc(64 << 20);
    memset(block, 1, 64 << 20);
    printf("%d\n", (int)getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return unused;
}

int main(void)
{
    pthread_t worker;
    main_thread = pthread_self();
    pthread_create(&worker, NULL, work, NULL);
    pthread_exit(NULL);
}
