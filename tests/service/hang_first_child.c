/* Preloaded into the command, this makes its first child print its id and then hang. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static int forks;

static void count_fork(void)
{
    forks++;
}

static void hang_if_first(void)
{
    if (forks > 1)
        return;
    dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
    for (;;)
        pause();
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(count_fork, NULL, hang_if_first);
}
