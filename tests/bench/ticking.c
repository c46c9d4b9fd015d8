/* Usage: ticking IDLE_THREADS
 * Wakes often, and for each byte of input prints its longest wait since the last, in seconds. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    for (int i = 0; argc == 2 && i < atoi(argv[1]); i++)
        pthread_create(&thread, NULL, idle, NULL);
    double longest = 0, last = now();
    for (char byte;;) {
        usleep(100);
        double time = now();
        longest = time - last > longest ? time - last : longest;
        last = time;
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
            continue;
        if (read(STDIN_FILENO, &byte, 1) != 1)
            return 0;
        dprintf(STDOUT_FILENO, "%f\n", longest);
        longest = 0;
    }
}
