/* Stands in for a node or a service. Usage: workflow_worker BYTES [serve|stubborn READY_FILE]
 * It holds BYTES. If it is to serve, it writes its PID to READY_FILE and waits for SIGINT or
 * SIGTERM; a stubborn one never leaves. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile map;

__attribute__((noinline)) static void load_map(size_t bytes)
{
    map = malloc(bytes);
}

static void serve(const char *manner, const char *ready_path)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    FILE *ready = fopen(ready_path, "w");
    if (!ready)
        abort();
    fprintf(ready, "%d\n", (int)getpid());
    fclose(ready);
    do
        sigwaitinfo(&stops, NULL);
    while (!strcmp(manner, "stubborn"));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    load_map(strtoul(argv[1], NULL, 10));
    if (argc > 3)
        serve(argv[2], argv[3]);
    free(map);
    return 0;
}
